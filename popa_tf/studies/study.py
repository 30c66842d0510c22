"""What `sweep` and `reproduce` share: creating jobs, running the unfinished ones, and reading results."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from popa_tf.config import Config, ConfigLike, get_overrides
from popa_tf.errors import Message
from popa_tf.io.tables import ResultTable
from popa_tf.notes import Note
from popa_tf.studies.aggregation import Point, SchemeResult, format_point, remove_seed
from popa_tf.studies.digests import InputCache, compute_code_digest, compute_digest, list_input_paths
from popa_tf.studies.executors import Executor
from popa_tf.studies.jobs import ScoringJob, ScoringOptions, TrainingJob

type JobProgressCallback = Callable[[int, int], None]
"""Called with the number of completed jobs and the total number."""


@dataclass(frozen=True)
class PointScoring:
    """A point, and the comparison that scores it. Several points may share one comparison."""

    point: Point
    job: ScoringJob
    run_labels: dict[str, str] = field(default_factory=dict)
    """The name in the results of each run whose name in the comparison differs."""
    other_runs: Collection[str] = ()
    """The runs of the comparison that belong to other points."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class StudyResult(ABC):
    """The notes and failures of a study, and its display as a table."""

    note_messages: list[Message]
    failure_messages: dict[str, Message]

    @property
    def notes(self) -> list[str]:
        """Caveats about the numbers. Each names the points that it applies to."""
        return list(map(str, self.note_messages))

    @property
    def failures(self) -> dict[str, str]:
        """The reason for each failure, by the point's label."""
        return {label: str(reason) for label, reason in self.failure_messages.items()}

    @abstractmethod
    def table(self) -> ResultTable: ...

    def __repr__(self) -> str:
        return self.table().to_text()

    def _repr_html_(self) -> str:
        return self.table().to_html()


@dataclass
class Study:
    """Jobs whose results are cached in `output_directory`, named by a digest of all their inputs."""

    output_directory: Path
    executor: Executor
    progress: JobProgressCallback
    job_count: int = 0
    """The total that is reported to `progress`."""
    failures: dict[str, Message] = field(default_factory=dict)
    """The reason for each failure, by the point's label."""
    notes: list[Message] = field(default_factory=list)
    _completed_count: int = 0
    _inputs: InputCache = field(default_factory=InputCache)

    def create_training_job(self, point: Point, config: Config) -> TrainingJob:
        values = config.to_dict()
        result_path = self._get_result_path(point, list_input_paths(values), values)
        run_directory = self.output_directory / "runs" / result_path.stem
        return TrainingJob(config.get_overrides(), run_directory, result_path)

    def create_scoring_job(
        self, point: Point, runs: Mapping[str, Path], settings: ConfigLike, options: ScoringOptions
    ) -> ScoringJob:
        """Return a job that scores finished `runs` and schemes on the runs' network with `settings`."""
        overrides = get_overrides(settings)
        files = list_input_paths(overrides)
        files += [file for path in runs.values() for file in self._inputs.list_training_files(path)]
        network, sizes = (overrides, isinstance(settings, Config)), (options.drop_count, options.slot_count)
        parameters = list(runs), options.built_in_schemes, network, sizes
        result_path = self._get_result_path(point, [*runs.values(), *files], parameters)
        is_built_in = options.built_in_schemes is not None
        is_cacheable = is_built_in and all(map(self._inputs.is_self_contained, files))
        runs = {name: path.absolute() for name, path in runs.items()}
        return ScoringJob(runs, settings, options, point["seed"], result_path, is_cacheable)

    def run_jobs(self, point_jobs: Sequence[tuple[Point, TrainingJob | ScoringJob]]) -> int:
        """Run each unfinished job once, and return the number of points that were already finished."""
        points_by_path: dict[Path, list[Point]] = defaultdict(list)
        for point, job in point_jobs:
            points_by_path[job.result_path].append(point)
        jobs = {job.result_path: job for _, job in point_jobs}
        unfinished = [job for job in jobs.values() if not job.is_finished()]
        (self.output_directory / "points").mkdir(exist_ok=True)
        for job in unfinished:
            job.result_path.unlink(missing_ok=True)
        self._report_progress(len(jobs) - len(unfinished))

        def record_completion(job_index: int, failure: Message | None) -> None:
            if failure is not None:
                points = points_by_path[unfinished[job_index].result_path]
                self.failures |= dict.fromkeys(map(format_point, points), failure)
            self._report_progress(1)

        if unfinished:
            self.executor.run_jobs(unfinished, self.output_directory, record_completion)
        return len(point_jobs) - sum(len(points_by_path[job.result_path]) for job in unfinished)

    def run_scorings(self, scorings: Iterable[PointScoring]) -> int:
        return self.run_jobs([(scoring.point, scoring.job) for scoring in scorings])

    def collect_results(self, scorings: Sequence[PointScoring]) -> list[SchemeResult]:
        """Return each scheme's result at each finished point, and add the points' notes to `notes`."""
        results: list[SchemeResult] = []
        points_by_note: dict[Note, list[Point]] = defaultdict(list)
        finished_points = []
        for scoring in scorings:
            if (scores := scoring.job.read_scores(scoring.point)) is None:
                reason = Message(f"its result file, {scoring.job.result_path}, is missing")
                self.failures.setdefault(format_point(scoring.point), reason)
                continue
            finished_points.append(scoring.point)
            job_results, notes = scores
            for result in job_results:
                if result.scheme not in scoring.other_runs:
                    label = scoring.run_labels.get(result.scheme, result.scheme)
                    results.append(replace(result, scheme=label))
            for note in notes:
                if note.scheme_name not in scoring.other_runs:
                    points_by_note[note].append(scoring.point)
        for note, points in points_by_note.items():
            self.notes.append(Message(t"At {_describe_points(points, finished_points)}: {note.text}"))
        return results

    def _report_progress(self, new_count: int) -> None:
        self._completed_count += new_count
        self.progress(self._completed_count, self.job_count)

    def _get_result_path(self, point: Point, input_paths: Iterable[Path], parameters: Any) -> Path:
        input_digests = list(map(self._inputs.compute_path_digest, input_paths))
        digest = compute_digest(compute_code_digest(), point, input_digests, parameters)
        label = re.sub(r"[^A-Za-z0-9.=-]+", "_", format_point(point))[-80:]
        return self.output_directory / "points" / f"{label}_{digest[:12]}.json"


def _describe_points(points: Sequence[Point], all_points: Sequence[Point]) -> str:
    """List `points`, a subset of `all_points`. Seeds are omitted where all of them are included."""
    groups, all_groups = _group_by_values(points), _group_by_values(all_points)
    if len(points) == len(all_points) and len(all_groups) > 1:
        return "every point"
    labels: list[str] = []
    for label, group in groups.items():
        if len(group) == len(all_groups[label]):
            labels.append(label or "every seed")
        else:
            labels += map(format_point, group)
    return ", ".join(labels)


def _group_by_values(points: Sequence[Point]) -> dict[str, list[Point]]:
    groups = defaultdict(list)
    for point in points:
        groups[format_point(remove_seed(point))].append(point)
    return groups

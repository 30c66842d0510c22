"""The two jobs of a study, training and scoring. Each can run in any process, and again after a kill."""

import json
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cloudpickle
import numpy as np

from popa_tf.config import ConfigLike
from popa_tf.errors import Message, PopaError
from popa_tf.evaluation.compare import compare
from popa_tf.evaluation.comparison import Comparison
from popa_tf.evaluation.selection import SchemePreset
from popa_tf.evaluation.statistics import Estimate
from popa_tf.io.atomic import write_text_atomically
from popa_tf.notes import Note, NoteCode
from popa_tf.runs.run import CONFIG_FILE_NAME, POLICY_FILE_NAME
from popa_tf.schemes.scheme import Scheme
from popa_tf.studies.aggregation import ChannelSampling, Point, SchemeResult


@dataclass(frozen=True)
class TrainingJob:
    """Trains a run, or resumes it if `run_directory` already holds it."""

    settings: dict[str, Any]
    run_directory: Path
    result_path: Path
    """Written last, to mark the run as finished."""

    def __call__(self) -> None:
        from popa_tf.training.trainer import train

        resume = (self.run_directory / CONFIG_FILE_NAME).exists()
        train(None if resume else self.settings, self.run_directory, resume=resume)
        write_text_atomically(self.result_path, json.dumps({"run": self.run_directory.name}))

    def is_finished(self) -> bool:
        return self.result_path.exists() and (self.run_directory / POLICY_FILE_NAME).exists()


@dataclass(frozen=True)
class ScoringOptions:
    """The schemes and sizes that several scoring jobs share."""

    pickled_schemes: bytes
    built_in_schemes: SchemePreset | list[str] | None
    """None if any scheme is the user's, as changes to its weights and modules cannot be detected."""
    drop_count: int | None
    slot_count: int | None

    @classmethod
    def from_schemes(
        cls, schemes: SchemePreset | Sequence[str | Scheme], drop_count: int | None, slot_count: int | None
    ) -> Self:
        try:
            pickled_schemes = cloudpickle.dumps(schemes)
        except (pickle.PicklingError, TypeError) as error:
            raise PopaError(
                f"a sweep sends its schemes to other processes, and one cannot be pickled: {error}. "
                'Open files and devices inside the function, or give the scheme as "module:name".'
            ) from None
        if isinstance(schemes, SchemePreset):
            return cls(pickled_schemes, schemes, drop_count, slot_count)
        names = [scheme for scheme in schemes if isinstance(scheme, str) and ":" not in scheme]
        return cls(pickled_schemes, names if len(names) == len(schemes) else None, drop_count, slot_count)


@dataclass(frozen=True)
class ScoringJob:
    """Runs one comparison, and stores its scores as JSON in `result_path`."""

    runs: dict[str, Path]
    settings: ConfigLike
    options: ScoringOptions
    seed: int
    result_path: Path
    is_cacheable: bool
    """Whether the digest in the name of `result_path` covers everything that the scores depend on."""

    def __call__(self) -> None:
        comparison = compare(
            self.runs,
            pickle.loads(self.options.pickled_schemes),
            self.settings,
            drops=self.options.drop_count,
            slots=self.options.slot_count,
            seed=self.seed,
            timing=False,
        )
        write_text_atomically(self.result_path, json.dumps(_serialise_comparison(comparison)))

    def is_finished(self) -> bool:
        return self.is_cacheable and self.read_scores({}) is not None

    def read_scores(self, point: Point) -> tuple[list[SchemeResult], list[Note]] | None:
        """Return each scheme's result, assigned to `point`, and the notes. None if missing or damaged."""
        try:
            return _deserialise_comparison(json.loads(self.result_path.read_text(encoding="utf-8")), point)
        except FileNotFoundError, ValueError, TypeError, KeyError, AttributeError:
            return None


def _serialise_comparison(comparison: Comparison) -> dict[str, Any]:
    source = comparison.setting.source
    return {
        # The decision time is omitted, as it depends on the other jobs that are running.
        "columns": {
            scheme: {column: value for column, value in row.items() if column != "decision_us"}
            for scheme, row in comparison.schemes.items()
        },
        "samples": {
            scheme: {
                column: estimate.samples.tolist()
                for column, estimate in estimates.items()
                if estimate.samples is not None
            }
            for scheme, estimates in comparison.estimates.items()
        },
        "notes": [
            {"code": note.code, "scheme": note.scheme_name, "text": note.text.to_json()}
            for note in comparison.diagnostics
        ],
        "ranked_by": comparison.ranked_by,
        "drops": comparison.config["drops"],
        "recorded": source.has_finite_drops or source.has_finite_slots,
        "user_reuse": comparison.user_reuse,
    }


def _deserialise_comparison(stored: dict[str, Any], point: Point) -> tuple[list[SchemeResult], list[Note]]:
    columns, ranked_by = stored["columns"], stored["ranked_by"]
    sampling = ChannelSampling(stored["drops"], stored["recorded"], stored["user_reuse"])
    samples = {
        scheme: {column: np.array(values) for column, values in row.items()}
        for scheme, row in stored["samples"].items()
    }
    best = Estimate(None)
    if "search" in columns:
        best = Estimate(columns["search"][ranked_by], samples["search"].get(ranked_by))
    results = [
        SchemeResult(point, scheme, row, samples[scheme], ranked_by, best, sampling)
        for scheme, row in columns.items()
    ]
    notes = [
        Note(NoteCode(note["code"]), note["scheme"], Message.from_json(note["text"]))
        for note in stored["notes"]
    ]
    return results, notes

"""The run directory: its files, and reading them."""

import csv
import io
from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from popa_tf.errors import PopaError
from popa_tf.io.arrays import open_arrays, save_arrays
from popa_tf.io.atomic import write_text_atomically
from popa_tf.io.tables import ResultTable, create_data_frame
from popa_tf.policy import PRETRAINED, Policy, load_pretrained_policy
from popa_tf.runs.migrations import migrate_deployment
from popa_tf.runs.record import RunRecord
from popa_tf.sources.source import Deployment
from popa_tf.splits import TrainingDataFingerprint, unpack_fingerprints

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

CONFIG_FILE_NAME = "config.toml"
METRICS_FILE_NAME = "metrics.csv"
POLICY_FILE_NAME = "policy.npz"
CHECKPOINT_FILE_NAME = "checkpoint.npz"
DEPLOYMENT_FILE_NAME = "deployment.npz"
FINGERPRINTS_FILE_NAME = "seen.npz"
REQUIRED_METRICS = ("update", "reward", "validation_se", "validated")


class Run:
    """The directory that one training wrote. It is path-like, so it can be passed wherever its path can."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        if not (self.path / CONFIG_FILE_NAME).is_file():
            reason = f"it has no {CONFIG_FILE_NAME}" if self.path.is_dir() else "there is no such directory"
            raise PopaError(f"{self.path} is not a run: {reason}")
        self.record = RunRecord.from_file(self.path / CONFIG_FILE_NAME)
        self.config = self.record.config

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def name(self) -> str:
        return self.path.resolve().name if self.path.name in ("", "..") else self.path.name

    @cached_property
    def policy(self) -> Policy:
        """The policy that scored best on the validation channels."""
        if not (self.path / POLICY_FILE_NAME).exists():
            raise PopaError(
                f"{self.path} has no {POLICY_FILE_NAME}. `popa train --out {self.path} --resume` writes it."
            )
        return Policy.load(self.path / POLICY_FILE_NAME, self.config.users_per_cell)

    @cached_property
    def deployment(self) -> Deployment | None:
        """The one drop that the run is tied to, if any."""
        if not self.record.has_fixed_deployment:
            return None
        with open_arrays(self.path / DEPLOYMENT_FILE_NAME) as saved:
            arrays = migrate_deployment(saved, self.config.users_per_cell)
            return Deployment(arrays["large_scale"], arrays["serving"], arrays["sites_m"], arrays["users_m"])

    @cached_property
    def training_data(self) -> tuple[TrainingDataFingerprint, ...]:
        """The fingerprint of the run's file of gains, if any, and then those of its ancestors."""
        if not self.record.has_fingerprints:
            return ()
        with open_arrays(self.path / FINGERPRINTS_FILE_NAME) as arrays:
            return unpack_fingerprints(arrays)

    @cached_property
    def metrics(self) -> dict[str, np.ndarray]:
        """The columns of metrics.csv, each [update]."""
        path = self.path / METRICS_FILE_NAME
        try:
            names, *rows = csv.reader(io.StringIO(path.read_text(encoding="utf-8")))
            columns = dict(zip(names, np.array(rows, float).reshape(len(rows), len(names)).T, strict=True))
            return {name: columns[name] for name in REQUIRED_METRICS} | columns
        except (FileNotFoundError, ValueError, KeyError, csv.Error) as error:
            raise PopaError(f"{path} is missing or damaged: {error}") from None

    def create_summary_table(self) -> ResultTable:
        """Return the keys that differ from the preset's, and the progress of the training."""
        rows: list[tuple[str, object]] = list(self.config.get_non_default_values().items())
        rows.append(("updates done", f"{len(self.metrics['update']):,} of {self.config.updates:,}"))
        if curve := self.get_validation_curve():
            rows.append(("last validation SE", f"{curve[max(curve)]:.3f} bit/s/Hz per link"))
        return ResultTable(["", self.name], rows, text_columns=(0, 1), caption=f"The run in {self.path}")

    def _repr_html_(self) -> str:
        return self.create_summary_table().to_html()

    def to_frame(self) -> pandas.DataFrame:
        """Return the metrics with a row for each update. It needs pandas."""
        return create_data_frame(
            self.metrics | {"update": self.metrics["update"].astype(int)}, index="update"
        )

    def figures(self) -> dict[str, Figure]:
        """Return Matplotlib figures by name: "learning" plots the validation SE against the update."""
        from popa_tf.figures.charts import plot_curves

        if not (curve := {update: (se, None) for update, se in self.get_validation_curve().items()}):
            return {}
        return {"learning": plot_curves({self.name: curve}, "Update", "Validation SE (bit/s/Hz per link)")}

    def get_validation_curve(self) -> dict[int, float]:
        """Return the mean validation SE in bit/s/Hz, by the update at which it was measured."""
        is_validated = self.metrics["validated"] > 0
        updates, se = self.metrics["update"][is_validated], self.metrics["validation_se"][is_validated]
        return dict(zip(updates.astype(int).tolist(), se.tolist(), strict=True))


def load_policy(path: str | PathLike[str]) -> Policy:
    """Load the policy of a run directory, a policy.npz file, or "pretrained", which ships with popa."""
    if path == PRETRAINED and not Path(path, CONFIG_FILE_NAME).is_file():
        return load_pretrained_policy()
    return Policy.load(Path(path)) if Path(path).is_file() else Run(path).policy


def write_deployment(run_directory: Path, deployment: Deployment) -> None:
    arrays = {
        "large_scale": deployment.large_scale,
        "serving": deployment.serving,
        "sites_m": deployment.sites_m,
        "users_m": deployment.users_m,
    }
    save_arrays(run_directory / DEPLOYMENT_FILE_NAME, arrays)


def write_metrics(run_directory: Path, names: Sequence[str], rows: Sequence[Sequence[float]]) -> None:
    lines = [",".join(names), *(",".join(f"{value:.8g}" for value in row) for row in rows)]
    write_text_atomically(run_directory / METRICS_FILE_NAME, "\n".join(lines) + "\n")

"""Logging of a run's metrics as TensorBoard event files. Writing them needs only TensorFlow."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from popa_tf.training.backend import tf


@contextmanager
def open_tensorboard_log(log_directory: Path) -> Iterator[Callable[[dict[str, float]], None]]:
    """Yield a function that logs one update's row of metrics."""
    with closing(tf.summary.create_file_writer(str(log_directory))) as writer:

        def log_metrics(row: dict[str, float]) -> None:
            summary = tf.compat.v1.Summary()
            for name, value in row.items():
                if name not in ("update", "validated") and (name != "validation_se" or row["validated"]):
                    summary.value.add(tag=name, simple_value=value)
            with writer.as_default():
                tf.summary.experimental.write_raw_pb(summary.SerializeToString(), step=int(row["update"]))

        yield log_metrics

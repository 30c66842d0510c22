"""The `popa` command, and how it reports errors."""

import atexit
import gc
import os
import sys
from pathlib import Path

import typer

from popa_cli.compare import compare
from popa_cli.display import create_text, stderr_console
from popa_cli.export import export
from popa_cli.keys import keys
from popa_cli.simulate import simulate
from popa_cli.studies import reproduce, sweep
from popa_cli.train import train
from popa_tf.errors import PopaError, format_error
from popa_tf.signals import exit_on_signals

app = typer.Typer(
    help="Learned power control for wireless networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (train, compare, sweep, reproduce, simulate, export, keys):
    app.command()(command)


def main() -> None:
    """Run the command. Invalid input or a system error prints one line and exits with status 1."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # NumPy's BLAS threads would compete with the Rust threads, and no command uses them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Pydantic would read every installed package's metadata, in search of plug-ins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # The garbage collector would spend two seconds on TensorFlow's objects, on import and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # For --scheme module:name. It is last, so that no file in it can shadow a library.
    sys.path.append(str(Path.cwd()))
    try:
        with exit_on_signals():
            app()
    except (PopaError, OSError, MemoryError) as error:
        # Any other exception is a bug in popa, and keeps its traceback.
        stderr_console.print(
            create_text("Error: ", "bold red") + create_text(format_error(error)), soft_wrap=True
        )
        sys.exit(1)

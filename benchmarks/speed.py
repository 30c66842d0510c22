"""Print every speed figure as Markdown tables. Run nothing else at the same time."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from importlib import import_module

from timing import run_parts


def load_lazily(module_name: str, function_name: str) -> Callable[[Namespace], None]:
    """Defer the import, so that the threads of JAX and TensorFlow do not disturb an earlier part."""
    return lambda options: getattr(import_module(module_name), function_name)(options)


PARTS = {
    "functions": load_lazily("functions", "benchmark_functions"),
    "sizes": load_lazily("sizes", "benchmark_sizes"),
    "environments": load_lazily("environments", "benchmark_environments"),
    "commands": load_lazily("commands", "benchmark_commands"),
    "trace": load_lazily("commands", "benchmark_large_trace"),
    "files": load_lazily("large_files", "benchmark_large_files"),
    "workers": load_lazily("commands", "benchmark_workers"),
    "release-calls": load_lazily("release", "compare_calls"),
    "release-commands": load_lazily("release", "compare_commands"),
    "kernels": load_lazily("kernels", "benchmark_square_kernels"),
    "cell-kernels": load_lazily("kernels", "benchmark_cell_kernels"),
    "urban": load_lazily("urban", "benchmark_urban_slot"),
    "learning": load_lazily("learning", "benchmark_learning"),
}

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "--release", metavar="PYTHON", help="the Python of an environment with an earlier popa[envs,onnx]"
    )
    run_parts(PARTS, parser)

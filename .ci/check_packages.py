"""Check that a wheel and a source archive contain every required file: check_packages.py WHEEL SDIST."""

import re
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def list_files(directory: str, pattern: str) -> set[str]:
    return {path.relative_to(ROOT).as_posix() for path in (ROOT / directory).rglob(pattern)}


def find_packaging_errors(wheel: str, sdist: str) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        # pip installs what is under NAME.data/purelib beside the other packages.
        installed = {re.sub(r"^[^/]+\.data/purelib/", "", name) for name in archive.namelist()}
    with tarfile.open(sdist) as archive:
        archived = {member.name.partition("/")[2] for member in archive if member.isfile()}

    stubs = {"rust_channel/__init__.pyi", "rust_channel/py.typed"}
    library = list_files("popa_tf", "*.py") | stubs | {"popa_tf/policy/pretrained.npz"}
    command = list_files("cli", "*.py")
    expected_in_wheel = library | {name.removeprefix("cli/purelib/") for name in command}
    expected_in_sdist = library | command | list_files("rust_channel/src", "*.rs") | {"Cargo.lock"}
    unexpected_packages = {name.partition("/")[0] for name in installed} - {
        "popa_tf",
        "popa_cli",
        "rust_channel",
    }
    return [
        *(f"the wheel lacks {name}" for name in sorted(expected_in_wheel - installed)),
        *(f"the source archive lacks {name}" for name in sorted(expected_in_sdist - archived)),
        *(
            f"the wheel would install {name}"
            for name in sorted(unexpected_packages)
            if not name.endswith(".dist-info")
        ),
    ]


if __name__ == "__main__":
    sys.exit("\n".join(find_packaging_errors(*sys.argv[1:])) or None)

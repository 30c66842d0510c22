"""Output files are written atomically, and never replace a user's file."""

import errno
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from popa_tf import PopaError
from popa_tf.io.atomic import create_atomically, lock_directory
from popa_tf.io.output_directory import replace_output_files

NAMES = ["summary.json", "links.csv", "se.pdf", "se.png", "map.png"]


def write_results(output_directory, files, inputs=()):
    with replace_output_files(output_directory, "compare", NAMES, inputs) as staging_directory:
        for name, text in files.items():
            (staging_directory / name).write_text(text)


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.is_file()}


def run_python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


def test_new_results_replace_all_old_results_and_no_user_file(tmp_path):
    user_files = {"notes.txt": "user", ".partial-download": "user", ".lock": "user"}
    for name, text in user_files.items():
        (tmp_path / name).write_text(text)
    write_results(tmp_path, {"links.csv": "1", "map.png": "1"})
    write_results(tmp_path, {"links.csv": "2", "se.pdf": "2"})
    with lock_directory(tmp_path):
        assert read_files(tmp_path) == user_files | {"links.csv": "2", "se.pdf": "2", ".popa-lock": ""}


def test_user_file_is_refused_on_entry_without_creating_state(tmp_path):
    (tmp_path / "links.csv").write_text("user")
    with pytest.raises(PopaError, match=r"links\.csv was not written by popa"):
        replace_output_files(tmp_path, "compare", NAMES).__enter__()
    assert [path.name for path in tmp_path.iterdir()] == ["links.csv"]


def test_edited_result_and_input_file_are_not_replaced(tmp_path):
    write_results(tmp_path, {"links.csv": "1"})
    with pytest.raises(PopaError, match="is an input"):
        write_results(tmp_path, {"links.csv": "2"}, inputs=[None, tmp_path / ".popa" / ".." / "links.csv"])
    (tmp_path / "links.csv").write_text("edited")
    with pytest.raises(PopaError, match="has been changed"):
        write_results(tmp_path, {"links.csv": "2"})
    assert read_files(tmp_path) == {"links.csv": "edited"}


def test_user_file_created_inside_the_block_is_not_replaced(tmp_path):
    with (
        pytest.raises(PopaError, match="not written by"),
        replace_output_files(tmp_path, "compare", NAMES) as staging,
    ):
        (staging / "se.pdf").write_text("result")
        (tmp_path / "se.pdf").write_text("user")
    assert read_files(tmp_path) == {"se.pdf": "user"}


@pytest.mark.parametrize("failing_index", range(4))
def test_failure_of_any_rename_restores_the_old_results(tmp_path, monkeypatch, failing_index):
    old_files = {"links.csv": "1", "map.png": "1"}
    write_results(tmp_path, old_files)
    rename, call_indices = Path.rename, count()

    def rename_or_fail(source, target):
        if next(call_indices) == failing_index:
            raise OSError(errno.EIO, "Input/output error")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_or_fail)
    with pytest.raises(OSError, match="Input/output"):
        write_results(tmp_path, {"links.csv": "2", "se.pdf": "2"})
    assert read_files(tmp_path) == old_files
    write_results(tmp_path, {"se.pdf": "3"})
    assert read_files(tmp_path) == {"se.pdf": "3"}


def test_second_writer_is_refused_without_affecting_the_first(tmp_path):
    with (
        replace_output_files(tmp_path, "compare", NAMES) as staging,
        create_atomically(tmp_path / "a.h5") as temporary_path,
    ):
        (staging / "se.pdf").write_text("first")
        temporary_path.write_text("first")
        with pytest.raises(PopaError, match="another process"):
            write_results(tmp_path, {"se.pdf": "second"})
        with pytest.raises(PopaError, match=r"another process is writing to .*a\.h5$"):
            create_atomically(tmp_path / "a.h5").__enter__()
    assert read_files(tmp_path) == {"se.pdf": "first", "a.h5": "first"}


@pytest.mark.parametrize("manifest", [None, "{", "[]"])
def test_results_without_a_valid_manifest_are_never_replaced(tmp_path, manifest):
    write_results(tmp_path, {"links.csv": "scheme,drop,link,se\n", "map.png": "1"})
    (tmp_path / ".popa/compare.json").unlink()
    if manifest is not None:
        (tmp_path / ".popa/compare.json").write_text(manifest)
    with pytest.raises(PopaError, match=r"links\.csv was not written by popa compare"):
        write_results(tmp_path, {"links.csv": "2"})
    assert read_files(tmp_path) == {"links.csv": "scheme,drop,link,se\n", "map.png": "1"}


def test_create_atomically_does_not_replace_a_concurrently_created_file(tmp_path):
    with (
        pytest.raises(PopaError, match="exists already"),
        create_atomically(tmp_path / "a.npz") as temporary_path,
    ):
        temporary_path.write_text("result")
        (tmp_path / "a.npz").write_text("user")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user"]


def test_workspace_of_killed_writer_is_visible_and_removed_by_the_next(tmp_path):
    code = """
import os, pathlib, sys, popa_tf.io.atomic
with popa_tf.io.atomic.create_atomically(pathlib.Path(sys.argv[1])) as temporary_path:
    temporary_path.write_text("partial")
    os._exit(9)
"""
    assert run_python(code, tmp_path / "a.npz").returncode == 9
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz.popa-unfinished"]
    with create_atomically(tmp_path / "a.npz") as temporary_path:
        temporary_path.write_text("complete")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["complete"]


def test_failed_write_names_the_target_and_leaves_nothing(tmp_path):
    code = """
import pathlib, resource, sys, popa_tf.io.atomic
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
try:
    with popa_tf.io.atomic.create_atomically(pathlib.Path(sys.argv[1])) as temporary_path:
        temporary_path.write_bytes(bytes(5001))
except OSError as error:
    print(error.strerror, error.filename)
"""
    assert run_python(code, tmp_path / "a.h5").stdout == f"{os.strerror(errno.EFBIG)} {tmp_path / 'a.h5'}\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_lock_is_exclusive_without_flock_or_hard_links(tmp_path, monkeypatch):
    def raise_enosys(*arguments, **keywords):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", raise_enosys)
    monkeypatch.setattr("os.link", raise_enosys)
    with create_atomically(tmp_path / "a.npz") as temporary_path:
        temporary_path.write_text("complete")
        with pytest.raises(PopaError, match="another process"):
            create_atomically(tmp_path / "a.npz").__enter__()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["complete"]

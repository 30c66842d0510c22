"""The Rust crate has no import cycle, between files or between directories."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

type Module = tuple[str, ...]

SOURCE_DIRECTORY = Path(__file__).parents[1] / "rust_channel" / "src"
INNERMOST_GROUP = re.compile(r"((?:\w+::)+)\{([^{}]*)\}")


def find_paths(code: str) -> Iterator[list[str]]:
    """Yield the segments of every path in `code`, with `a::{b, c}` expanded to `a::b` and `a::c`."""
    while group := INNERMOST_GROUP.search(code):
        expanded = ", ".join(group[1] + item.strip() for item in group[2].split(","))
        code = code[: group.start()] + expanded + code[group.end() :]
    return (path.split("::") for path in re.findall(r"\w+(?:::\w+)+", code))


def find_imports(sources: dict[Module, str]) -> Iterator[tuple[Module, Module]]:
    """Yield (importer, imported) for every path that names an item in another file."""
    for module, text in sources.items():
        # An inline module, such as `tests`, ends its file. In it, `super` is the file itself.
        scopes = re.split(r"^mod \w+ \{", re.sub(r"//.*", "", text), maxsplit=1, flags=re.MULTILINE)
        for scope, code in zip([module, (*module, "inline")], scopes, strict=False):
            for path in find_paths(code):
                parent_count = path.count("super")
                base = () if path[0] == "crate" else scope[: len(scope) - parent_count]
                target = (*base, *(segment for segment in path if segment not in ("crate", "super", "self")))
                while target not in sources:
                    target = target[:-1]
                if target != module:
                    yield module, target


def check_acyclic(sources: dict[Module, str]) -> None:
    """Raise CycleError if the entries of any directory, including its `mod.rs`, import each other."""
    sorter = TopologicalSorter()
    for importer, imported in find_imports(sources):
        depth = 1
        while importer[:depth] == imported[:depth]:
            depth += 1
        # A directory's own `mod.rs` or `lib.rs` is a separate node from the directory.
        sorter.add(*("/".join((*module, "mod")[:depth]) for module in (importer, imported)))
    sorter.prepare()


def test_crate_has_no_import_cycle():
    sources = {}
    for path in SOURCE_DIRECTORY.rglob("*.rs"):
        module = path.relative_to(SOURCE_DIRECTORY).with_suffix("").parts
        sources[module[:-1] if path.stem in ("mod", "lib") else module] = path.read_text()
    assert (("channel", "drops"), ("random",)) in find_imports(sources)
    check_acyclic(sources)


@pytest.mark.parametrize(
    "sources",
    [
        {("a",): "", ("a", "x"): "use super::y::Y;", ("a", "y"): "use crate::{MAX, a::{x::X}};"},
        {("a",): "pub use x::X;", ("a", "x"): "use super::Item;"},
        {("a", "x"): "use crate::b::x::X;", ("a", "y"): "", ("b", "x"): "", ("b", "y"): "crate::a::y::f()"},
    ],
    ids=["siblings", "parent", "directories"],
)
def test_cycle_is_detected(sources):
    with pytest.raises(CycleError):
        check_acyclic({(): ""} | sources)

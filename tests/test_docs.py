"""Every relative link in the manual resolves to a file, and to a heading if it names one."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def parse_page(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def iter_anchors(page: Path) -> Iterator[str]:
    """Yield GitHub's anchors: lower case, no punctuation, hyphens for spaces, and a number on repeats."""
    counts: Counter[str] = Counter()
    for token, inline in pairwise(parse_page(page)):
        if token.type == "heading_open":
            title = "".join(part.content for part in inline.children)
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{counts[anchor]}" if counts[anchor] else anchor
            counts[anchor] += 1


def iter_links(page: Path) -> Iterator[str]:
    for token in parse_page(page):
        for part in token.children or ():
            if target := part.attrGet("href") or part.attrGet("src"):
                yield unquote(target)


def find_broken_links(page: Path) -> Iterator[str]:
    for link in iter_links(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / url.path if url.path else page
        if not target.exists() or (url.fragment and url.fragment not in iter_anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert list(find_broken_links(page)) == []


def test_broken_links_are_detected(tmp_path):
    (tmp_path / "other.md").write_text("# `popa train`, again\n## Twice\n## Twice\n```sh\n# Comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n\n"
        "[a](#top) [b](other.md#popa-train-again) [c](other.md#twice-1) [d](https://example.org/x#y)\n"
        "`gains[slot](code)` [across\nlines](gone.md) ![figure](gone.png)\n\n"
        "| Table |\n|---|\n| [e](other.md#comment) [f](#twice) |\n"
    )
    assert list(find_broken_links(page)) == ["gone.md", "gone.png", "other.md#comment", "#twice"]

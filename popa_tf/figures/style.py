"""The size, colours, legend and file formats of every figure."""

import io
import math
import textwrap
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from popa_tf.config.serialisation import split_unit
from popa_tf.io.atomic import replace_atomically
from popa_tf.io.tables import escape_control_characters

COLUMN_WIDTH_INCHES = 3.5
LEGEND_ROW_INCHES = 0.15


@dataclass(frozen=True)
class SeriesStyle:
    """The style of one scheme's line or bar. The fields are Matplotlib's keywords."""

    color: str
    linestyle: str
    marker: str


type Palette = Mapping[str, SeriesStyle]

# Learned schemes use Okabe and Ito's colour-blind-safe colours, and baselines use greys and Tol's colours.
# Line styles and markers also differ, for printing in black and white.
_SCHEME_STYLES = {
    "paper": SeriesStyle("#0072B2", "-", "o"),
    "ddpg": SeriesStyle("#E69F00", "-", "s"),
    "site": SeriesStyle("#009E73", "-", "^"),
    "shared": SeriesStyle("#56B4E9", "-", "v"),
    "cooperative": SeriesStyle("#D55E00", "-", "D"),
    "pretrained": SeriesStyle("#CC3311", "-", "P"),
    "max": SeriesStyle("#777777", "--", "x"),
    "random": SeriesStyle("#AAAAAA", ":", "+"),
    "round-robin": SeriesStyle("#999933", "-.", "1"),
    "scheduled": SeriesStyle("#663333", "--", "2"),
    "cell-plan": SeriesStyle("#666633", ":", "3"),
    "static": SeriesStyle("#9988DD", "-.", "4"),
    "fp-delayed": SeriesStyle("#CC79A7", "--", "<"),
    "planner": SeriesStyle("#117733", "--", ">"),
    "fp": SeriesStyle("#000000", "--", "."),
    "wmmse": SeriesStyle("#444444", ":", "."),
    "fplinq": SeriesStyle("#225555", "-.", "|"),
    "itlinq": SeriesStyle("#997700", "-.", "_"),
    "greedy": SeriesStyle("#6699CC", ":", "d"),
    "multistart": SeriesStyle("#332288", ":", "*"),
    "search": SeriesStyle("#882255", "-.", "h"),
}
_FALLBACK_STYLES = [
    SeriesStyle("#EE3377", "-", "p"),
    SeriesStyle("#33BBEE", "-", "H"),
    SeriesStyle("#AA4499", "-", "8"),
    SeriesStyle("#DDAA33", "-", "X"),
    SeriesStyle("#66AA00", "-", "d"),
    SeriesStyle("#004488", "-", "s"),
    SeriesStyle("#EE8866", "-", "^"),
    SeriesStyle("#5511CC", "-", "o"),
    SeriesStyle("#A0522D", "-", "v"),
    SeriesStyle("#00C2A0", "-", "D"),
]

_AXIS_LABELS = {"p_max": "p_max", "snr": "SNR", "sinr_cap": "SINR cap"}

_RC_PARAMS: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # Publishers reject the default, Type 3 fonts.
    "savefig.dpi": 300,
    "text.usetex": False,
    "text.parse_math": False,  # Dollar signs in a name are literal.
}


def format_axis_label(key: str) -> str:
    """Return the axis label of a config key, with its unit."""
    name, unit = split_unit(key)
    label = _AXIS_LABELS.get(name, name.replace("_", " ").capitalize())
    return f"{label} ({unit})" if unit else label


def create_palette(names: Iterable[str]) -> Palette:
    """Return a style for each name. Pass the same palette to all related figures.

    Presets and baselines have fixed styles. Any other name gets the first unused fallback style from an
    index given by its hash, so that its style is usually the same in every comparison.
    """
    names = list(names)
    palette = {name: _SCHEME_STYLES[name] for name in names if name in _SCHEME_STYLES}
    unused: list[SeriesStyle] = []
    for name in sorted(set(names) - set(palette)):
        start = zlib.crc32(name.encode(errors="replace")) % len(_FALLBACK_STYLES)
        unused = unused or list(_FALLBACK_STYLES)
        candidates = _FALLBACK_STYLES[start:] + _FALLBACK_STYLES[:start]
        palette[name] = next(style for style in candidates if style in unused)
        unused.remove(palette[name])
    return palette


def wrap_text(text: str, width: int) -> str:
    """Wrap `text` to lines of at most `width` characters, and escape its control characters."""
    return textwrap.fill(escape_control_characters(text), width)


def add_legend(axes: Axes) -> None:
    """Add a legend below the plot for the lines that have a `gid`, and enlarge the figure to fit it."""
    lines = [line for line in axes.lines if line.get_gid()]
    labels = [wrap_text(str(line.get_gid()), 40) for line in lines]
    column_count = max(1, min(4, 56 // (8 + max(map(len, labels), default=0))))
    figure = axes.figure
    assert isinstance(figure, Figure)
    # Labels are set afterwards, as Matplotlib hides those that start with an underscore.
    blanks = [" "] * len(lines)
    legend = figure.legend(lines, blanks, loc="outside lower center", ncols=column_count, columnspacing=1)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    row_count = math.ceil(sum(label.count("\n") + 1 for label in labels) / column_count)
    figure.set_figheight(figure.get_figheight() + LEGEND_ROW_INCHES * row_count)


class PaperFigure(Figure):
    """A figure that applies the style whenever it is saved, and displays in a notebook without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(_RC_PARAMS):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=150)
        return image.getvalue()


@contextmanager
def create_figure(
    height_inches: float = 2.8, width_inches: float = COLUMN_WIDTH_INCHES
) -> Iterator[tuple[Figure, Axes]]:
    """Yield a new figure, by default one column wide, and its axes, with the style applied."""
    with matplotlib.rc_context(_RC_PARAMS):
        figure = PaperFigure(figsize=(width_inches, height_inches), layout="constrained")
        yield figure, figure.add_subplot()


def save_figure(figure: Figure, stem: Path) -> None:
    """Write `figure` to `stem`.png and `stem`.pdf."""
    for suffix, metadata in ((".png", None), (".pdf", {"CreationDate": None})):
        with replace_atomically(stem.with_name(stem.name + suffix)) as temporary_path:
            figure.savefig(temporary_path, metadata=metadata)

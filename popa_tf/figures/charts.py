"""Bar charts and line charts with 95% confidence intervals, for comparisons and studies."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from popa_tf.figures.style import Palette, add_legend, create_figure, create_palette, wrap_text

type MeanWithInterval = tuple[float, float | None]
"""A mean, and the half-width of its 95% confidence interval if it has one."""
type Curves = Mapping[str, Mapping[Any, MeanWithInterval]]
"""For each name, the mean at each x value."""

MAX_MARKERS = 12


def plot_bars(
    values: Mapping[str, MeanWithInterval], label: str, log: bool = False, palette: Palette | None = None
) -> Figure:
    """Draw a horizontal bar with an error bar for each name in `values`, from the top down.

    `label` is that of the value axis, which is logarithmic if `log`.
    """
    palette = palette or create_palette(values)
    names = [wrap_text(name, 20) for name in values]
    line_count = max(name.count("\n") + 1 for name in names)
    with create_figure(0.6 + (0.08 + 0.12 * line_count) * len(values)) as (figure, axes):
        error_bar_style = {"elinewidth": 0.8, "ecolor": "#555555"}
        for row, (name, (mean, half_width)) in enumerate(values.items()):
            axes.barh(row, mean, xerr=half_width, color=palette[name].color, error_kw=error_bar_style)
        axes.set_yticks(range(len(values)), names)
        axes.invert_yaxis()
        axes.grid(False, axis="y")
        if log:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.xaxis.set_minor_formatter(NullFormatter())
        # As tick labels of a second axis, the values get space from the layout engine at any bar length.
        texts = [f"{float(f'{mean:.2g}'):,.0f}" if log else f"{mean:.2f}" for mean, _ in values.values()]
        value_axis = axes.secondary_yaxis("right")
        value_axis.set_yticks(range(len(values)), texts, size=7)
        value_axis.tick_params(length=0)
        value_axis.spines["right"].set_visible(False)
        figure.supxlabel(wrap_text(label, 55), size=8)
    return figure


def plot_curves(curves: Curves, x_label: str, y_label: str, palette: Palette | None = None) -> Figure:
    """Draw a line with a shaded confidence band for each name in `curves`.

    Unless all x values are numbers, they are categories, in order of first appearance.
    """
    palette = palette or create_palette(curves)
    x_values = list(dict.fromkeys(x for curve in curves.values() for x in curve))
    is_numeric = all(isinstance(x, int | float) and not isinstance(x, bool) for x in x_values)
    x_values = sorted(x_values) if is_numeric else x_values
    with create_figure(2.5) as (figure, axes):
        for name, curve in curves.items():
            curve_x = [x for x in x_values if x in curve]
            positions: Sequence[float] = curve_x if is_numeric else [x_values.index(x) for x in curve_x]
            mean = np.array([curve[x][0] for x in curve_x], float)
            half_width = np.array([curve[x][1] or 0 for x in curve_x], float)
            style = palette[name]
            marker = style.marker if len(x_values) <= MAX_MARKERS else ""
            axes.plot(positions, mean, gid=name, color=style.color, linestyle=style.linestyle, marker=marker)
            lower, upper = mean - half_width, mean + half_width
            axes.fill_between(positions, lower, upper, color=style.color, alpha=0.15, linewidth=0)
        if is_numeric:
            _set_numeric_ticks(axes, x_values)
        else:
            _set_category_ticks(axes, [str(x) for x in x_values])
        axes.set(xlabel=wrap_text(x_label, 48), ylabel=wrap_text(y_label, 34))
        add_legend(axes)
    return figure


def _set_numeric_ticks(axes: Axes, x_values: Sequence[float]) -> None:
    is_logarithmic = 1 < len(x_values) <= MAX_MARKERS and x_values[0] > 0 and x_values[-1] >= 8 * x_values[0]
    if is_logarithmic:
        axes.set_xscale("log")
        axes.minorticks_off()
    if is_logarithmic or len(x_values) <= 4:
        axes.set_xticks(x_values, [f"{x:g}" for x in x_values])


def _set_category_ticks(axes: Axes, names: Sequence[str]) -> None:
    rotation = 90 if len(names) * max(map(len, names)) > 40 else 0
    axes.set_xticks(range(len(names)), [wrap_text(name, 14) for name in names], rotation=rotation)

"""The result of a sweep, as a table, a data frame, figures and files."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from popa_tf.config import validate_choice
from popa_tf.errors import PopaError
from popa_tf.evaluation.columns import COLUMNS
from popa_tf.io.atomic import write_text_atomically
from popa_tf.io.tables import ResultTable, create_data_frame, write_records
from popa_tf.studies.aggregation import SchemeResult, average_seeds, compute_curves, format_mean, group_seeds
from popa_tf.studies.study import StudyResult

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

FILE_NAMES = ("sweep.csv", "means.csv", "table.tex", "sweep.png", "sweep.pdf", "relative.png", "relative.pdf")
PLOTTABLE_COLUMNS = [name for name in COLUMNS if name != "decision_us" and not name.endswith("ci95")]
LINE_STYLES, MARKERS = ("-", "--", ":", "-."), "os^vDP*X<"


@dataclass(frozen=True, repr=False, eq=False)
class SweepResult(StudyResult):
    """The scores of schemes at every point of a grid."""

    varied_keys: list[str]
    results: list[SchemeResult]
    has_trained: bool
    skipped: int
    """The number of points that were already finished."""
    plotted_column: str | None = None
    """The column of the main figure. By default, `ranked_by`."""

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """A row for each point and scheme: the varied keys, seed, scheme, and `compare`'s columns."""
        return [result.to_row() for result in self.results]

    @cached_property
    def means(self) -> list[dict[str, Any]]:
        """A row for each combination of values and scheme: means over the seeds, with 95% half-widths."""
        rows = []
        for values, results in group_seeds(self.results, self.varied_keys).items():
            row = dict(zip([*self.varied_keys, "scheme"], values, strict=True)) | {"seeds": len(results)}
            for column in PLOTTABLE_COLUMNS:
                if mean := average_seeds(results, column, pool=not self.has_trained):
                    row[column], row[f"{column}_ci95"] = mean
            rows.append(row)
        return rows

    @property
    def ranked_by(self) -> str:
        """The column that the objective ranks by, or mean_se if the points' objectives differ."""
        columns = {result.ranked_by for result in self.results}
        return columns.pop() if len(columns) == 1 else "mean_se"

    def table(self) -> ResultTable:
        """Return the table of means over the seeds, with the best scheme of each point first."""
        ranked_by, text_keys = self.ranked_by, [*self.varied_keys, "scheme"]
        columns = dict.fromkeys([ranked_by, self._relative_column, self.plotted_column or "starved_share"])
        rows_by_values: dict[str, list[dict[str, Any]]] = {}
        for row in self.means:
            rows_by_values.setdefault(repr([row[key] for key in self.varied_keys]), []).append(row)
        rows = [
            [*(row[key] for key in text_keys), *(_format_cell(row, column) for column in columns)]
            for group in rows_by_values.values()
            for row in sorted(group, key=lambda row: -row.get(ranked_by, 0.0))
        ]
        header = [*text_keys, *(COLUMNS[column].header for column in columns)]
        failures = [f"Failed at {label}: {reason}" for label, reason in self.failures.items()]
        return ResultTable(header, rows, range(len(text_keys)), self._format_caption(), self.notes + failures)

    def to_frame(self) -> pandas.DataFrame:
        """Return `rows` as a data frame. It requires pandas."""
        return create_data_frame(self.rows)

    def figure(self, column: str | None = None) -> Figure:
        """Plot `column` against the first varied key, with a curve and a 95% band for each scheme."""
        from popa_tf.figures.charts import plot_curves
        from popa_tf.figures.style import create_palette, format_axis_label

        column = column or self.plotted_column or self.ranked_by
        validate_choice("column", column, PLOTTABLE_COLUMNS)
        if not (curves := compute_curves(self.results, self.varied_keys, column, pool=not self.has_trained)):
            present = ", ".join(name for name in PLOTTABLE_COLUMNS if any(name in row for row in self.means))
            raise PopaError(f"no point of this sweep has a {column}. It has: {present or 'none'}.")
        # The colour identifies the scheme. The line style and marker identify the other keys' values.
        scheme_palette = create_palette(result.scheme for result in self.results)
        variants = list(dict.fromkeys(variant for _, variant in curves))
        named_curves, palette = {}, {}
        for (scheme, variant), curve in curves.items():
            name, style = scheme, scheme_palette[scheme]
            if variant:
                name, index = f"{scheme}, {variant}", variants.index(variant)
                linestyle, marker = LINE_STYLES[index % len(LINE_STYLES)], MARKERS[index % len(MARKERS)]
                style = replace(style, linestyle=linestyle, marker=marker)
            named_curves[name], palette[name] = curve, style
        x_label = format_axis_label(self.varied_keys[0])
        return plot_curves(named_curves, x_label, COLUMNS[column].label, palette)

    def figures(self) -> dict[str, Figure]:
        """Return the figures "sweep", of the plotted column, and "relative", of pct_best or pct_fp."""
        figures = {"sweep": self.figure()}
        if any(self._relative_column in row for row in self.means):
            figures["relative"] = self.figure(self._relative_column)
        return figures

    def write_files(self, output_directory: Path) -> None:
        """Write the files `FILE_NAMES` into an empty directory."""
        from popa_tf.figures.style import save_figure

        write_records(output_directory / "sweep.csv", self.rows)
        write_records(output_directory / "means.csv", self.means)
        write_text_atomically(output_directory / "table.tex", self.table().to_latex())
        for stem, figure in self.figures().items():
            save_figure(figure, output_directory / stem)

    @cached_property
    def _relative_column(self) -> str:
        """pct_best needs `search`, which is omitted at points where it is slow."""
        has_search = all(result.columns["pct_best"] is not None for result in self.results)
        return "pct_best" if has_search else "pct_fp"

    def _format_caption(self) -> str:
        has_several_seeds = len({result.point["seed"] for result in self.results}) > 1
        samples = "the seeds' runs" if self.has_trained and has_several_seeds else "all the test channels"
        reference = "search" if self._relative_column == "pct_best" else "FP"
        label = COLUMNS[self.ranked_by].label
        return f"{label}, with 95% intervals over {samples}. The % is paired with {reference}."


def _format_cell(row: dict[str, Any], column: str) -> str:
    if column not in row:
        return ""
    if column.endswith("_share"):
        return f"{row[column]:.0%}"
    decimals = {"%": 1, "Mbit/s": 2}.get(COLUMNS[column].unit, 3)
    return format_mean((row[column], row[f"{column}_ci95"]), decimals)

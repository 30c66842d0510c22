"""The result of `compare`, with its presentation as a table, a data frame, figures and files."""

from os import PathLike
from typing import TYPE_CHECKING

from popa_tf.evaluation.files import replace_comparison_files, write_comparison_files
from popa_tf.evaluation.results import ComparisonResults
from popa_tf.evaluation.table import create_table
from popa_tf.io.tables import ResultTable, create_data_frame

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure


class Comparison(ComparisonResults):
    """Schemes scored on identical channels. `schemes[name]` holds each scheme's columns."""

    def table(self) -> ResultTable:
        """Return the table that the command prints, which has `to_text`, `to_html` and `to_latex`."""
        return create_table(self)

    def __repr__(self) -> str:
        return self.table().to_text()

    def _repr_html_(self) -> str:
        return self.table().to_html()

    def to_frame(self) -> pandas.DataFrame:
        """Return every column, with one row per scheme, best first. Requires pandas."""
        records = [{"scheme": name, **self.schemes[name]} for name in self.ranking]
        return create_data_frame(records, index="scheme")

    def figures(self) -> dict[str, Figure]:
        """Return Matplotlib figures by name: se, cdf, map if positions are known, and learning for runs."""
        from popa_tf.evaluation.figures import plot_comparison

        return plot_comparison(self)

    def save(self, out: str | PathLike[str]) -> None:
        """Write the tables, raw numbers and figures to the directory `out`: all of them, or none."""
        with replace_comparison_files(out, self.setting.config) as staging_directory:
            write_comparison_files(self, staging_directory)

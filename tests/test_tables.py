import csv
import sys
from xml.etree import ElementTree

import pytest

from popa_tf import PopaError
from popa_tf.io.tables import ResultTable, create_data_frame, write_records


def test_csv_keeps_full_precision_and_escapes_formulas(tmp_path):
    records = [{"name": "=1+1", "se": -0.1 / 3}, {"name": ' @a,"b"\r=c', "extra": None}]
    write_records(tmp_path / "a.csv", records)
    with (tmp_path / "a.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [
            ["name", "se", "extra"],
            ["'=1+1", repr(-0.1 / 3), ""],
            ['\' @a,"b"\\r=c', "", ""],
        ]


def test_latex_escapes_special_characters():
    table = ResultTable(["scheme", "% of FP"], [[r"[a]_\input{x}&λ", "1 ± 2"]], notes=["one\n\\bye"])
    assert table.to_latex().splitlines() == [
        r"% one\n\bye",
        r"\begin{tabular}{lr}",
        r"\hline",
        r"scheme & \% of FP \\",
        r"\hline",
        r"{[}a]\_\textbackslash{}input\{x\}\&$\lambda$ & 1 $\pm$ 2 \\",
        r"\hline",
        r"\end{tabular}",
    ]


def test_html_escapes_tags():
    name = "<script>alert('&')</script>"
    root = ElementTree.fromstring(ResultTable([name], [[name]], caption=name, notes=[name])._repr_html_())
    texts = [element.text for element in root.iter() if element.tag in ("p", "th", "td")]
    assert texts == [name, name, name, f"Note: {name}"]


def test_text_is_aligned_and_escapes_control_characters():
    table = ResultTable(["scheme", "SE"], [["a\x1b[2J", "10.5"], ["b", None]])
    assert repr(table).splitlines() == ["scheme      SE", r"a\x1b[2J  10.5", "b"]


@pytest.mark.parametrize(
    ("max_width", "header_lines", "body_lines"),
    [
        (27, ["scheme          mean Mbit/s"], ["my long scheme         1.25", "基地局                10.50"]),
        (
            22,
            ["                  mean", "scheme          Mbit/s"],
            ["my long scheme    1.25", "基地局           10.50"],
        ),
        (
            21,
            ["                 mean", "scheme         Mbit/s"],
            ["my long scheme   1.25", "基地局          10.50"],
        ),
        (5, ["          mean", "scheme  Mbit/s"], ["my long   1.25", "scheme", "基地局   10.50"]),
    ],
)
def test_narrow_table_wraps_text_but_never_numbers(max_width, header_lines, body_lines):
    table = ResultTable(["scheme", "mean Mbit/s"], [["my long scheme", "1.25"], ["基地局", "10.50"]])
    assert table.format_lines(max_width) == (header_lines, body_lines)


def test_data_frame_without_pandas_raises_popa_error(monkeypatch):
    assert create_data_frame([{"scheme": "a", "se": 2.0}], index="scheme").loc["a", "se"] == 2.0
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(PopaError, match="pip install pandas"):
        create_data_frame([])

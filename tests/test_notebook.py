from pathlib import Path

import nbformat
from nbclient import NotebookClient


def test_tour_notebook_runs_and_displays_tables_and_figures(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[1] / "examples" / "tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    results = [output.data for output in outputs if output.output_type == "execute_result"]
    comparison, _, frame, sweep, _, run, _, scored_run = results
    assert [index for index, result in enumerate(results) if "image/png" in result] == [1, 4, 6]
    for table, expected in (
        (comparison, "pretrained"),
        (frame, "reduce_interference"),
        (run, "200 of 200"),
        (scored_run, "site"),
    ):
        assert "<table" in table["text/html"] and expected in table["text/html"]
    assert sweep["text/html"].count(">reduce_interference<") == 3 and "Failed" not in sweep["text/html"]
    assert max(len(result["text/plain"]) for result in results) < 3000

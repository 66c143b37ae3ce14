"""Runs the class's notebook in a real kernel, on the smaller pair that the tests download."""

import json
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from tests.support import GPT2

ROOT = Path(__file__).parents[1]
LESSON = ROOT / "notebooks/lesson.ipynb"
SMALLER = f"TARGET, DRAFT, TOKENS = {GPT2!r}, 'distilbert/distilgpt2', 12"
FINDINGS = """import json
print(json.dumps([race.same_text, sweep.to_dict("list"), test.p_values]))"""


def test_it_is_stored_without_outputs():
    cells = nbformat.read(LESSON, as_version=4).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def test_it_runs_and_shows_what_it_teaches():
    lesson = nbformat.read(LESSON, as_version=4)
    (parameters,) = (cell for cell in lesson.cells if "parameters" in cell.metadata.get("tags", ()))
    parameters.source += f"\n{SMALLER}"
    lesson.cells.append(new_code_cell(FINDINGS))
    NotebookClient(lesson, resources={"metadata": {"path": str(ROOT)}}).execute()

    shown = [out.get("data", {}) for cell in lesson.cells for out in cell.get("outputs", ())]
    (race,) = (data for data in shown if "<iframe" in data.get("text/html", ""))
    assert race["text/plain"].startswith("Race(")
    same_text, sweep, p_values = json.loads(lesson.cells[-1].outputs[0].text)
    assert [same_text, *sweep["same text"]] == [True] * 5
    assert sweep["tokens a pass"][-1] > sweep["tokens a pass"][0] > 1
    assert min(p_values["coupled"], p_values["rejection"]) > 1e-3 > p_values["mistake"]

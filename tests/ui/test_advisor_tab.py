"""What the Advisor tab is asked: prompts of several lines, a file, and a misspelt draft."""

import base64
import json
import threading
from unittest import mock

import pytest
from playwright.sync_api import expect

from specdec import SpecdecError
from specdec.loading.pairs import Catalogue, Pair
from specdec.settings import Settings
from specdec.tools import advisor
from specdec.tools.prompt_files import read_prompts
from specdec.ui.page.advice_form import MAX_MEGABYTES, AdviceForm
from tests.ui.serving import PATIENCE, Visitor, app_thread

TYPED = "def f():\n\n    pass\n --- \nTwo\nlines\n---\n"


def asked(prompts="", name="", content=b""):
    values = {"prompts": prompts, "file_name": name, "file": base64.b64encode(content).decode()}
    form = AdviceForm.parse({"drafts": "", **values})
    return form.request(Pair(target="a"), Settings(), Catalogue({}, None))


@pytest.mark.parametrize(
    ("typed", "prompts"),
    [
        ("a\n\n b \na", ["a", "b"]),
        ("a --- b\nc", ["a --- b", "c"]),
        ("a\nb\n---", ["a\nb"]),
        (TYPED, ["def f():\n\n    pass", "Two\nlines"]),
    ],
)
def test_typed_prompts_end_at_lines_or_at_rules(typed, prompts):
    assert [task.prompt for task in asked(typed).tasks] == prompts


def test_a_file_is_read_as_the_command_reads_it_and_never_from_the_disk(tmp_path):
    (file := tmp_path / "mine.csv").write_bytes(b'\xef\xbb\xbftask,prompt\r\nx,"a\r\nb"\r\n')
    assert list(asked("c", file.name, file.read_bytes()).tasks[1:]) == read_prompts(file)
    with pytest.raises(SpecdecError, match=r"^mine\.csv (holds no|has no)"):
        asked(name=str(file))
    assert "comments, and left out: 1" in asked(name="p.txt", content=b"# a\nb").remarks[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.xlsx", b"PK", "p.xlsx is an Excel workbook"),
        ("p.txt", "é".encode("utf-16"), "p.txt is not UTF-8"),
        ("p.jsonl", b'{"prompt": "a"}\n{"prompt": }', "p.jsonl, line 2 is not JSON"),
    ],
)
def test_a_bad_file_is_refused_by_its_name(name, content, cause):
    with pytest.raises(SpecdecError, match=cause):
        asked(name=name, content=content)


def test_a_file_has_a_limit():
    with pytest.raises(SpecdecError, match=f"at most {MAX_MEGABYTES} MB"):
        asked(name="p.txt", content=bytes(MAX_MEGABYTES * 2**20 + 3))


@pytest.fixture(scope="module")
def server(folders):
    pair = Pair(target=folders[0], draft=folders[1], device="cpu", runner="reference")
    with (
        mock.patch("huggingface_hub.constants.HF_HUB_OFFLINE", True),
        app_thread({"tiny": pair}, settings=Settings(max_new_tokens=4)) as url,
    ):
        Visitor(url).await_models()
        yield url


def test_the_tab_warns_at_once_and_applies_a_prompt_that_was_measured(
    open_page, folders, monkeypatch
):
    may_measure, real, given = threading.Event(), advisor.advise, []

    def held(models, drafts, tasks, *rest, **more):
        given.extend(task.prompt for task in tasks)
        assert may_measure.wait(PATIENCE)
        advice = real(models, drafts, tasks, *rest, **more)
        return advice | {"best": advice["best_fixed"]}  # Whether it pays is up to the timings.

    monkeypatch.setattr(advisor, "advise", held)
    page = open_page()
    page.click("#more > button")
    page.fill("#system textarea", "Be brief.")
    page.click("[data-tab=advisor]")
    page.fill("#advisor-drafts", f"{folders[1]}x\n{folders[1]}")
    page.fill("#advisor-prompts", TYPED)
    expect(page.locator("#advisor-count")).to_contain_text("2 prompts")
    file = {"name": "<b>.jsonl", "mimeType": "text/plain", "buffer": b""}
    page.set_input_files("#advisor-file", file)
    expect(page.locator("#advisor .file")).to_contain_text("<b>.jsonl is empty")
    record = {"prompt": "From\na file", "extra": 1}
    page.set_input_files("#advisor-file", file | {"buffer": json.dumps(record).encode()})
    expect(page.locator("#advisor .remove")).to_be_visible()

    page.click("[data-do=advise]")
    warnings = page.locator("#advisor .warnings")
    expect(warnings).to_contain_text(f"Did you mean {folders[1]}?")
    expect(warnings).to_contain_text("<b>.jsonl: these keys are unknown, and left out: 'extra'")
    expect(warnings).to_contain_text("The system prompt under More settings is not measured")
    may_measure.set()
    page.click("[data-do=apply]")
    expect(page.locator("#advisor .applied")).to_contain_text("a typical prompt")
    assert given == ["def f():\n\n    pass", "Two\nlines", "From\na file"]
    applied = "given => given.includes(document.querySelector('#prompt textarea').value)"
    page.wait_for_function(applied, arg=given)  # Gradio sets its controls a moment later.
    expect(page.locator("#system textarea")).to_have_value("")

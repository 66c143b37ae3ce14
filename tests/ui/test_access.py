"""When the server is public. Nothing is launched, so no address is bound and no link opened."""

import io

import gradio as gr
import pytest

from specdec.cli import main
from specdec.ui.access import Login
from specdec.ui.jobs.engine import LocalEngine
from specdec.ui.jobs.job_queue import JobQueue


class InThisProcess(LocalEngine):
    """In place of the worker, which would import torch anew for each test."""

    def close(self):
        """There is no process to end."""


@pytest.fixture
def launched(monkeypatch, folders, tmp_path):
    """Runs `specdec app`. Gives whether the page lacks the load controls, and launch's options."""
    seen, config = [], tmp_path / "pairs.yaml"
    config.write_text(f"pairs: {{empty: {{target: {tmp_path}}}}}")
    monkeypatch.setattr(gr.Blocks, "launch", lambda page, **options: seen.extend([page, options]))
    monkeypatch.setattr("specdec.ui.jobs.worker.EngineProcess", lambda *_: InThisProcess())
    monkeypatch.setattr(JobQueue, "preload", lambda *_: None)
    monkeypatch.setattr("specdec.ui.ports.listen", lambda *_: io.StringIO())
    monkeypatch.setattr("specdec.cli.redact_output", lambda *_: None)

    def launched(flags="", status=0, **environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(SystemExit) as end:
            main(f"app --target {folders[0]} --device cpu --config {config} {flags}".split())
        assert end.value.code == status
        return seen

    return launched


@pytest.mark.parametrize(
    ("flags", "environment", "public", "share"),
    [
        ("", {}, False, False),
        ("--host localhost", {"GRADIO_SHARE": "False"}, False, False),
        ("--host [::1]", {}, False, False),
        ("--public", {}, True, False),
        ("--share", {}, True, True),
        ("", {"GRADIO_SHARE": "True"}, True, True),
        ("--host 0.0.0.0", {}, True, False),
        ("--host [::]", {}, True, False),
        ("--host localhost.example", {}, True, False),
        ("", {"GRADIO_SERVER_NAME": "192.0.2.7"}, True, False),
    ],
)
def test_whatever_strangers_can_reach_is_public(launched, flags, environment, public, share):
    page, options = launched(flags, **environment)
    fields = {block.elem_id: block for block in page.blocks.values()}
    assert fields["max_new_tokens"].maximum == (512 if public else 1024)
    assert ("precision" in fields) != public
    assert options["share"] is share  # None would let Gradio decide
    assert options["auth"] is None


def test_a_space_is_public_and_offers_the_pairs_that_it_can_run(launched, caplog):
    page, _ = launched(SPACE_ID="someone/specdec")
    fields = {block.elem_id: block for block in page.blocks.values()}
    assert "precision" not in fields
    assert fields["pair"].choices == [("target", "target")]
    assert "Not offering empty" in caplog.text


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [("--public --max-new-tokens 513", "at most 512"), ("--auth me:", "password is empty")],
)
def test_flags_that_cannot_work_are_refused_before_serving(launched, capsys, flags, refusal):
    assert launched(flags, status=2) == []
    assert refusal in capsys.readouterr().err


def test_a_login_needs_the_password_and_the_name_if_one_is_set(launched):
    admits = launched("--auth me:pä:ss")[1]["auth"]
    assert admits("me", "pä:ss")
    assert not any(admits(*tried) for tried in [("you", "pä:ss"), ("me", "pä"), ("me", "\ud800")])
    assert Login.parse("word").admits("anyone", "word")
    assert "word" not in repr(Login.parse("word"))

"""The real app, started as a user starts it, and a real browser."""

import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from tests.support import DISTILGPT2, GPT2, SMOL

PATIENCE_MS = 120_000  # a first run downloads models and compiles kernels


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    pairs = {
        "gpt2": {"target": GPT2, "draft": DISTILGPT2},
        "smol": {"target": SMOL, "draft": SMOL},
        "broken": {"target": "./<b>absent</b>/model"},
    }
    (folder / "pairs.yaml").write_text(yaml.dump({"pairs": pairs}, sort_keys=False))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = subprocess.Popen(
        [sys.executable, "app.py", "--config", folder / "pairs.yaml", "--device", "cpu"],
        env=os.environ | {"GRADIO_SERVER_PORT": str(port)},
    )
    try:
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while not _listening(port):
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS / 2)
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(server, browser):
    """Opens tabs, and checks afterwards that none threw an error or asked another host."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 720}), []
    context.set_default_timeout(PATIENCE_MS)
    context.on("weberror", lambda error: faults.append(error.error))
    own = server, "data:", "blob:"
    context.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))

    def open_page(query=""):
        page = context.new_page()
        page.goto(f"{server}/{query}")
        page.wait_for_selector("#acceptance-plot .main-svg")
        return page

    yield open_page
    context.close()
    assert faults == []

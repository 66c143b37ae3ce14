import pytest

from specdec.remote.server import BASELINE_KEY, KEY


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in (KEY, BASELINE_KEY):
        monkeypatch.delenv(name, raising=False)

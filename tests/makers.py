"""Imports the packages of the heads' makers, which `make test-heads` installs as test tools."""

import importlib
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / ".venv-makers"


def makers(module):
    """Returns one of their modules. It skips the test if they were never installed."""
    if not FOLDER.is_dir():
        pytest.skip("`make test-heads` installs the makers' packages.")
    if str(FOLDER) not in sys.path:
        sys.path.append(str(FOLDER))  # It comes last, so that it hides none of our dependencies.
    return importlib.import_module(module)

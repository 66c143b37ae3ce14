import os
import re
import subprocess
import sys
import zipfile
from importlib.metadata import requires
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_holds_all_that_the_page_needs(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    program = """
import specdec
from specdec.analysis.prompt_sets import read_prompts
from specdec.pairs import Catalogue
print(specdec.__file__, "smollm2" in Catalogue.read().pairs, len(read_prompts()) > 0)
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    out = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    assert out.decode().split() == [str(tmp_path / "site/specdec/__init__.py"), "True", "True"]
    static = "specdec/ui/static"
    assert sorted(os.listdir(tmp_path / "site" / static)) == sorted(os.listdir(ROOT / static))


def test_requirements_name_the_packages_dependencies():
    def names(lines):
        return {re.match(r"[\w-]+", line)[0].replace("_", "-") for line in lines}

    declared = [line for line in requires("specdec") if "extra" not in line]
    assert names((ROOT / "requirements.txt").read_text().split()) == names(declared)

import os
import re
import subprocess
import sys
import zipfile
from importlib.metadata import requires, version
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from specdec import Decoder, SpecdecError
from specdec.backends.cpu.kernels import jit
from specdec.ui.assets import RECORDINGS

ROOT = Path(__file__).parent.parent
SPACE = yaml.safe_load((ROOT / "README.md").read_text(encoding="utf-8").split("---\n")[1])


def test_the_wheel_holds_all_that_the_page_needs(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    program = """
import specdec
from specdec.tools.prompt_files import read_prompts
from specdec.loading.pairs import Catalogue
print(specdec.__file__, "smollm2" in Catalogue.read().pairs, len(read_prompts()) > 0)
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    out = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    assert out.decode().split() == [str(tmp_path / "site/specdec/__init__.py"), "True", "True"]
    for name in ("configs/presets.yaml", *(f"assets/{name}.json" for name in RECORDINGS)):
        assert (tmp_path / "site/specdec" / name).is_file()
    for static in ("specdec/ui/static", "specdec/tools/bench/static"):
        both = tmp_path / "site" / static, ROOT / static
        built, ours = ({file.relative_to(top) for file in top.rglob("*")} for top in both)
        assert built == ours


def test_the_library_runs_with_no_package_of_the_page_or_of_a_gpu(folders):
    absent = "accelerate bitsandbytes gradio pandas plotly scipy spaces starlette triton"
    program = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({absent.split()}))
runpy.run_module("tests.library_alone")
from specdec.cli import main
main(["app"])
"""
    command = [sys.executable, "-c", program, *folders]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stderr.endswith("The page needs gradio: pip install gradio.\n"), done.stderr
    assert done.returncode == 2


@pytest.mark.parametrize("absent", ["accelerate", "bitsandbytes"])
def test_quantising_names_the_package_that_it_lacks(folders, monkeypatch, absent):
    monkeypatch.setitem(sys.modules, absent, None)
    with pytest.raises(SpecdecError, match=f"pip install {absent}"):
        Decoder.load(folders[0], device="cpu", quantize="8bit", runner="reference")


@pytest.mark.parametrize("obstacle", [None, "a file", "is full"])
def test_a_kernel_runs_whether_or_not_it_can_be_kept(tmp_path, monkeypatch, caplog, obstacle):
    monkeypatch.setattr(jit, "_cache_folder", jit._cache_folder.__wrapped__)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    if obstacle == "a file":  # permissions would not stop root
        (tmp_path / "cache").touch()
    elif obstacle:
        monkeypatch.setattr(jit, "_ROOM_BYTES", 2**70)
    assert jit.entry_point(lambda x: x + 1)(2) == 3
    assert len(list(tmp_path.rglob("*.nbi"))) == (0 if obstacle else 1)
    assert ("NUMBA_CACHE_DIR" in caplog.text) == (tmp_path.name in caplog.text) == bool(obstacle)
    assert ("is full" in caplog.text) == (obstacle == "is full")


def test_requirements_name_the_packages_dependencies():
    def names(lines):
        return {re.match(r"[\w-]+", line)[0].replace("_", "-") for line in lines}

    declared = [line for line in requires("specdec") if "extra" not in line]
    assert names((ROOT / "requirements.txt").read_text().split()) == names(declared)


def test_the_front_matter_describes_a_space_that_zero_gpu_takes():
    assert (SPACE["sdk"], SPACE["python_version"]) in {("gradio", "3.10"), ("gradio", "3.12")}
    assert SPACE["sdk_version"] == version("gradio")
    assert len(SPACE["short_description"]) <= 60
    assert (ROOT / SPACE["app_file"]).is_file()


def test_requirements_leave_room_for_what_a_space_installs_beside_them():
    """A Space adds gradio[oauth,mcp] and spaces, and installs them before it has the repo."""
    ours = [Requirement(line) for line in (ROOT / "requirements.txt").read_text().split()]
    assert not any(requirement.url for requirement in ours)
    allowed = {requirement.name.replace("_", "-"): requirement.specifier for requirement in ours}
    assert allowed["gradio"] == f"=={SPACE['sdk_version']}"
    for theirs in map(Requirement, requires("gradio") + requires("spaces")):
        if (range_ := allowed.get(theirs.name.replace("_", "-"))) is not None:
            both = range_ & theirs.specifier
            tried = [version(theirs.name), *(bound.version for bound in both)]
            assert list(both.filter(tried)), theirs

"""Reading weights through maps that Windows does not charge to its commit limit."""

import json
import mmap
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from specdec.backends.cpu.kernels import packing
from specdec.loading import mapped
from tests.support import PROMPT, RUNNERS, decoder, plain, tiny


@pytest.mark.parametrize("granularity", [mmap.ALLOCATIONGRANULARITY, 65536])  # Windows' own
@pytest.mark.parametrize("padding", [0, 1])
def test_each_tensor_is_what_safetensors_wrote(tmp_path, monkeypatch, granularity, padding):
    monkeypatch.setattr(mmap, "ALLOCATIONGRANULARITY", granularity)
    kinds = torch.float64, torch.float32, torch.float16, torch.bfloat16
    written = {str(kind): torch.randn(301, 77).to(kind) for kind in kinds}
    file = tmp_path / "model.safetensors"
    save_file(written | {"steps": torch.arange(3)}, file, {"format": "pt"})
    data = file.read_bytes()
    length = int.from_bytes(data[:8], "little")
    header, body = data[8 : 8 + length] + b" " * padding, data[8 + length :]
    file.write_bytes(len(header).to_bytes(8, "little") + header + body)
    read = {name: stored.read() for name, stored in mapped.contents(file).items()}
    torch.testing.assert_close(read, written, rtol=0, atol=0)


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_file_that_holds_no_weights_is_not_read_as_a_header(tmp_path, content):
    (tmp_path / "weights").write_bytes(content)
    with pytest.raises(ValueError, match="no safetensors header"):
        mapped.contents(tmp_path / "weights")


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_loading_maps_only_the_weights_in_hand_and_none_to_write(tmp_path, monkeypatch):
    tiny(num_hidden_layers=8).save_pretrained(tmp_path)
    file, fill, seen = tmp_path / "model.safetensors", packing.fill, []

    def maps():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return [line.split()[:2] for line in lines if str(file) in line]

    monkeypatch.setattr(packing, "fill", lambda *a, **k: seen.append(maps()) or fill(*a, **k))
    pair = decoder(tmp_path)
    assert ("fused runner" in str(pair), maps()) == (True, [])
    assert {rights for moment in seen for _, rights in moment} == {"r--s"}
    for moment in seen:
        edges = [[int(edge, 16) for edge in span.split("-")] for span, _ in moment]
        assert sum(end - start for start, end in edges) < file.stat().st_size / 4


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_config_may_name_the_file_of_weights(target, tmp_path, runner):
    target.save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").rename(tmp_path / "newer.safetensors")
    save_file(tiny(seed=1).state_dict(), tmp_path / "model.safetensors")
    config = target.config.to_dict() | {"transformers_weights": "newer.safetensors"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    result = decoder(tmp_path, runner=runner).generate(PROMPT, max_new_tokens=8, gamma=1)
    assert result.token_ids == plain(target, PROMPT, 8)

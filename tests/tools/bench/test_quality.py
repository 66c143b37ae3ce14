import os
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy

from benchmarks import quality, speed_quality
from tests.support import loaded, tiny


def test_the_score_is_scipys_kl_divergence(tmp_path):
    random = np.random.default_rng(0)
    ids = quality.cut(list(range(600)), 2)
    exact = 3 * random.normal(size=(ids[:, quality.SCORED].size, 51))  # The file pads odd rows.
    rough = exact + 0.3 * random.normal(size=exact.shape)
    quality.write_reference(tmp_path / "base", ids, exact)
    found = quality.score(tmp_path / "base", iter(rough))
    expected = entropy(softmax(exact, 1), softmax(rough, 1), axis=1).mean()
    assert found["kl"] == pytest.approx(expected, rel=1e-3)
    assert found["same_top"] == np.mean(exact.argmax(1) == rough.argmax(1))
    assert (ids[0, 0], ids[1, -1]) == (0, 599)


def test_our_logits_are_of_the_references_positions():
    module = tiny(max_position_embeddings=512)
    ids = np.random.default_rng(0).integers(module.config.vocab_size, size=(2, quality.CHUNK))
    with torch.inference_mode():
        expected = module(torch.tensor(ids)).logits[:, 128:255].flatten(0, 1).numpy()
    ours = list(quality.our_logits(loaded(module, None).target, ids))
    np.testing.assert_allclose(ours, expected, atol=1e-3)


@pytest.mark.slow
@pytest.mark.skipif(
    not {"SPECDEC_TEST_LLAMA_SERVER", "SPECDEC_TEST_GGUF"} <= os.environ.keys(),
    reason="docs/llama-cpp.md says how to name a real server and SmolLM2-135M-Instruct in BF16",
)
def test_llama_perplexity_scores_a_wrong_reference_as_we_do(tmp_path):
    ids = quality.cut(list(range(1000, 1300)), 1)
    logits = quality.float32_logits("HuggingFaceTB/SmolLM2-135M-Instruct", ids)
    quality.write_reference(tmp_path / "base", ids, 2 * logits)
    program = os.environ["SPECDEC_TEST_LLAMA_SERVER"].replace("llama-server", "llama-perplexity")
    theirs = quality.score_gguf(tmp_path / "base", program, os.environ["SPECDEC_TEST_GGUF"])
    ours = quality.score(tmp_path / "base", iter(logits))
    assert theirs["kl"] == pytest.approx(ours["kl"], rel=0.02)


def bench_result(prompts, baseline, auto, **theirs):
    rates = {"baseline": baseline, "auto": auto, **theirs}
    served = {"label": "<Q4>", "file": "a.gguf"}
    return {
        "prompt_set": {"sha256": prompts},
        "methods": [{"name": way, "method": way, "llama_cpp": served} for way in theirs],
        "overall": {"methods": {name: {"tokens_per_second": r} for name, r in rates.items()}},
    }


def test_the_plot_gives_llama_cpp_its_best_run_on_the_same_prompts():
    ours = {"8bit": {"kl": 0.001}, "4bit": {"kl": 0.1}}
    scores = {"specdec": ours, "llama.cpp": {"a.gguf": {"kl": 0.01}}}
    runs = {
        "8bit": bench_result("same", 10, 30, plain=20, drafted=22, ngram=25),
        "4bit": bench_result("same", 20, 40, plain=21, drafted=24),
    }
    shown = speed_quality.points(scores, runs)
    assert shown[0] == ("theirs", "<Q4>", 0.01, 20, 25)
    svg = ElementTree.fromstring("".join(speed_quality.draw(shown)))
    texts = {text.text: text.attrib for text in svg.findall(".//{*}text")}
    dot = svg.findall(".//{*}g[@class='ours']/{*}circle")[-1].attrib
    assert (dot["cx"], int(dot["cy"]) + 5) == (texts["0.1"]["x"], int(texts["40"]["y"]))
    assert "<Q4>" in texts
    with pytest.raises(SystemExit, match="not about the same prompts"):
        speed_quality.points(scores, runs | {"4bit": bench_result("other", 1, 2)})

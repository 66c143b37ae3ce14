"""Times a round with each kind of head on this CPU, with random weights in Qwen3-4B's shapes.

python -m benchmarks.head_costs

The target alone takes 8 GB. Random weights accept no drafts, so it measures no speed-up.
"""

import itertools
import json
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

from benchmarks.pass_costs import TARGETS
from specdec import Decoder
from specdec.backends import machine
from specdec.events import Seconds
from specdec.heads.recognise import head_spec
from specdec.loading.loaded_pair import LoadedPair
from specdec.settings import LoadOptions

GAMMA, PROMPT_TOKENS, ROUNDS = 7, 32, 9
_OPTIONS = LoadOptions(device="cpu", runner="fused", dtype="bfloat16")


def head_configs(target: Any) -> dict[str, dict[str, Any]]:
    """They follow z-lab's DFlash, DeepSpec's DSpark and SpecForge's EAGLE-3 for Qwen3-4B."""
    layer = target.to_dict() | {"layer_types": None, "dtype": "bfloat16"}
    block = layer | {"num_hidden_layers": 5, "mask_token_id": 0}  # It has five taps too.
    markov = {
        "markov_rank": 256,
        "enable_confidence_head": True,
        "confidence_head_with_markov": True,
    }
    reduced = {"draft_vocab_size": min(32000, target.vocab_size)}
    return {
        "DFlash": block | {"architectures": ["DFlashDraftModel"], "block_size": 16},
        "DSpark": block | markov | {"architectures": ["Qwen3DSparkModel"], "block_size": 7},
        "EAGLE-3": layer | reduced | {"architectures": ["LlamaForCausalLMEagle3"]},
    }


class Noise:
    """Weights are views of one random buffer, since drawing billions would take minutes."""

    def __init__(self, size: int) -> None:
        period = 1_000_003
        self._values = (0.02 * torch.randn(period)).bfloat16().repeat(size // period + 1)

    def weight(self, shape: Sequence[int]) -> torch.Tensor:
        if len(shape) == 1:
            return torch.ones(*shape, dtype=torch.bfloat16)
        return self._values[: torch.Size(shape).numel()].view(*shape)


def random_target(config: Any, noise: Noise) -> LoadedPair:
    """The fused runner packs a copy of each weight, so a pass reads as much as a real one."""
    with torch.device("meta"):
        module = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    weights = {name: noise.weight(each.shape) for name, each in module.state_dict().items()}
    module.load_state_dict(weights, assign=True)
    module.model.rotary_emb = type(module.model.rotary_emb)(config)
    return LoadedPair.load(module.eval(), None, None, _OPTIONS)


def write_head(folder: Path, config: dict[str, Any], target: Any, noise: Noise) -> int:
    """Returns the number of its weights."""
    spec: Any = head_spec(folder.name, config, target, "the target")
    tensors = {name: noise.weight(shape).clone() for name, shape in spec.shapes().items()}
    if spec.draft_vocab_size < spec.vocab_size:
        tensors["d2t"] = torch.zeros(spec.draft_vocab_size, dtype=torch.long)
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return spec.parameters


def typical_round(pair: LoadedPair, **settings: Any) -> Seconds:
    """Returns each phase's median. The limit is far enough away that no round is cut short."""
    limit = (ROUNDS + 1) * (GAMMA + 1)
    stream = Decoder(pair).stream(
        list(range(PROMPT_TOKENS)), max_new_tokens=limit, eos_token_id=[], **settings
    )
    rounds = [step.seconds for step in itertools.islice(stream, ROUNDS)]
    phases = [(seconds.draft, seconds.target, seconds.verify) for seconds in rounds]
    return Seconds(0, *map(statistics.median, zip(*phases, strict=True)))


def measure(target: Any) -> Iterator[tuple[str, int, Seconds]]:
    """Yields a name, a number of weights and a round's times, for plain decoding and each head."""
    noise = Noise(target.hidden_size * max(target.vocab_size, 5 * target.intermediate_size))
    with tempfile.TemporaryDirectory() as root:
        target.save_pretrained(root)  # A head is checked against the config of this name.
        alone = random_target(transformers.AutoConfig.from_pretrained(root), noise)
        yield "plain", 0, typical_round(alone, method="baseline")
        for name, config in head_configs(target).items():
            folder = Path(root, name)
            weights = write_head(folder, config, target, noise)
            pair = alone.with_draft(str(folder), _OPTIONS)
            yield name, weights, typical_round(pair, method="chain", gamma=GAMMA)
            del pair  # Otherwise two heads would be in memory at once.


def main() -> None:
    print(machine.hardware(), machine.versions(), sep="\n")
    print(f"Qwen3-4B in bfloat16, heads in int8, gamma {GAMMA}, medians of {ROUNDS} rounds")
    print(f"{'':<8} weights  draft ms  target ms  round ms  in plain rounds")
    plain = None
    for name, weights, seconds in measure(TARGETS["Qwen3-4B"]):
        plain = plain or seconds.decode
        print(
            f"{name:<8}{weights / 1e6:6.0f} M{1000 * seconds.draft:10.0f}"
            f"{1000 * seconds.target:11.0f}{1000 * seconds.decode:10.0f}"
            f"{seconds.decode / plain:17.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()

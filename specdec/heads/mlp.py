"""The second half of a layer: one gated MLP, or a mixture of them in a large Qwen3.5."""

from torch import Tensor
from torch.nn import functional as F

from .specs import Experts
from .weights import HeadWeights


class Mlp:
    def __init__(self, weights: HeadWeights, name: str) -> None:
        self._gate_up = weights.linear(f"{name}.gate_proj", f"{name}.up_proj")
        self._down = weights.linear(f"{name}.down_proj")

    def __call__(self, x: Tensor) -> Tensor:
        gate, up = self._gate_up(x).chunk(2, dim=-1)
        return self._down(F.silu(gate).mul_(up))


class Mixture:
    def __init__(self, experts: Experts, weights: HeadWeights, name: str) -> None:
        self._chosen = experts.chosen
        self._route = weights.small_linear(f"{name}.gate")
        self._experts = [Mlp(weights, f"{name}.experts.{i}") for i in range(experts.count)]
        self._shared = Mlp(weights, f"{name}.shared_expert")
        self._shared_gate = weights.small_linear(f"{name}.shared_expert_gate")

    def __call__(self, x: Tensor) -> Tensor:
        scores, chosen = self._route(x).topk(self._chosen)
        shares, total = (
            scores.softmax(-1).tolist(),
            self._shared(x) * self._shared_gate(x).sigmoid(),
        )
        # Only a draft's few rows come this far, and they seldom choose the same expert.
        for row, experts in enumerate(chosen.tolist()):
            for expert, share in zip(experts, shares[row], strict=True):
                total[row].add_(self._experts[expert](x[row : row + 1])[0], alpha=share)
        return total

"""One text as it is generated. It knows where the text ends, and turns each round into a Step."""

from collections.abc import Collection, Sequence

from ..events import DROPPED, FinishReason, Node, NodeVerdict, Seconds, Step
from .sampling import Choice, Sampler
from .text import TextStream
from .tree import Tree
from .verifiers import Verdict


class TokenSequence:
    def __init__(
        self,
        prompt: Sequence[int],
        limit: int,
        eos: Collection[int],
        sampler: Sampler,
        text: TextStream,
        note_at_limit: str | None = None,
        prefill_seconds: float = 0.0,  # The first Step is charged with these.
    ) -> None:
        self.tokens = list(prompt)  # The output is appended to these.
        self.remaining = limit
        self.sampler = sampler
        self.finish_reason: FinishReason | None = None
        self.notes: list[str] = []  # for the next Step
        self.last_round: Step | None = None
        self._eos = eos
        self._text = text
        self._note_at_limit = note_at_limit
        self._clock, self._prefill = 0.0, prefill_seconds
        self._nodes: tuple[Node, ...] = ()

    @property
    def root(self) -> Tree:
        """The tree without drafts, from which every draft grows."""
        return Tree.chain(self.tokens[-1:])

    def advance(self, verdict: Verdict) -> Verdict:
        """Appends the verdict's tokens up to an EOS, a stop or the limit, and cuts it there."""
        tree = verdict.tree
        previews = [self._text.preview(tree.branch(node)) for node in range(1, len(tree))]
        kept: list[tuple[Choice, str]] = []
        for choice in verdict.choices:
            kept.append((choice, self._push(choice.token)))
            if self.finish_reason:
                break
        cut = Verdict(tree, verdict.path[: len(kept) + 1], verdict.choices[: len(kept)])
        self._nodes = _describe(tree, cut.path, kept, previews)
        return cut

    def step(self, draft: float, target: float, verify: float) -> Step:
        """Describes the round that `advance` last took, given the seconds of its phases."""
        seconds, self._prefill = Seconds(self._prefill, draft, target, verify), 0.0
        self._clock += seconds.prefill + seconds.decode
        kept = [node for node in self._nodes if node.verdict not in DROPPED]
        notes, self.notes = tuple(self.notes), []
        self.last_round = Step(
            text="".join(node.text for node in kept),
            token_ids=[node.token for node in kept],
            nodes=self._nodes,
            seconds=seconds,
            clock=self._clock,
            seed=self.sampler.seed,
            finish_reason=self.finish_reason,
            notes=notes,
        )
        return self.last_round

    def _push(self, token: int) -> str:
        self.tokens.append(token)
        self.remaining -= 1
        piece = self._text.push(token, last=token in self._eos or not self.remaining)
        if self._text.stopped:
            self.finish_reason = "stop"
        elif token in self._eos:
            self.finish_reason = "eos"
        elif not self.remaining:
            self.finish_reason = "length"
            self.notes += [self._note_at_limit] if self._note_at_limit else []
        return piece


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    """Counts the tokens that both texts begin with."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (ours, theirs) in pairs if ours != theirs), min(len(one), len(other)))


def _describe(
    tree: Tree, path: list[int], kept: list[tuple[Choice, str]], previews: list[str]
) -> tuple[Node, ...]:
    """Lists the drafts in the tree's order, then the target's token if the text went that far."""
    accepted = dict(zip(path[1:], kept, strict=False))
    has_own = len(kept) == len(path)
    rejected = tree.children(path[-1])[:1] if has_own else []
    nodes = []
    for node in range(1, len(tree)):
        verdict: NodeVerdict = "rejected" if node in rejected else "discarded"
        text, margin = previews[node - 1], None
        if node in accepted:
            verdict, ((_, margin), text) = "accepted", accepted[node]
        parent = tree.parents[node] - 1
        nodes.append(Node(tree.tokens[node], text, parent, verdict, tree.sources[node], margin))
    if has_own:
        verdict = "corrected" if rejected else "bonus" if len(tree) > 1 else "plain"
        (token, margin), text = kept[-1]
        nodes.append(Node(token, text, path[-1] - 1, verdict, "target", margin))
    return tuple(nodes)

"""Recordings with made-up figures, for races whose every number a test must know."""

import itertools
import json
from dataclasses import asdict, replace

from specdec.events import HeadRound, Node, Seconds, Stats, Step
from specdec.race.race import step_event
from specdec.race.recording import Recording
from tests.recordings import VERSION_1

WORDS = ("the", "keeper", "found", "a", "map", "in", "an", "old", "green", "bottle", "and")
PASSES = {1: 0.1, 2: 0.101, 4: 0.105, 8: 0.17, 16: 0.31}
BLOCK_HEAD = {"kind": "DSpark", "taps": [2, 10, 18, 26, 34], "layers": 36, "block": 7}
STEPPING_HEAD = {"kind": "MTP", "taps": [24], "layers": 24, "block": 0}
SURE = (0.998, 0.82, 0.4, 0.003)


def lane(kept, gamma=4, draft=0.02, target=0.11, notes=()):
    """Each round drafts a chain, and keeps as many as `kept` says. The last has the notes."""
    steps, written = [], itertools.count()
    for index, accepted in enumerate(kept):
        tokens = [next(written) for _ in range(accepted + 1)]
        texts = [f" {WORDS[token % len(WORDS)]}" for token in tokens]
        nodes = [Node(tokens[at], texts[at], at - 1, "accepted", "model") for at in range(accepted)]
        for at in range(accepted, gamma):
            verdict = "rejected" if at == accepted else "discarded"
            nodes.append(
                Node(0, " wrong" if at == accepted else " stray", at - 1, verdict, "model")
            )
        own = "corrected" if accepted < gamma else "bonus" if gamma else "plain"
        nodes.append(Node(tokens[-1], texts[-1], accepted - 1, own, "target"))
        seconds, is_last = Seconds(0.0, draft, target, 0.0), index == len(kept) - 1
        ending = ("length", tuple(notes)) if is_last else (None, ())
        clock = (index + 1) * seconds.decode
        steps.append(Step("".join(texts), tokens, tuple(nodes), seconds, clock, 0, *ending))
    return steps


def plain(tokens):
    return lane([0] * tokens, gamma=0, draft=0.0, target=PASSES[1])


def recording(ours, theirs=None, why_different=None, **about):
    """The second lane writes as many tokens plainly, unless it is given."""
    lanes = {"speculative": ours, "baseline": theirs or plain(Stats.of(ours).new_tokens)}
    stats = {name: Stats.of(steps) for name, steps in lanes.items()}
    speedup = stats["speculative"].tokens_per_second / stats["baseline"].tokens_per_second
    outcome = {name: asdict(figures) for name, figures in stats.items()} | {
        "speedup": speedup,
        "speedup_with_prefill": speedup,
        "same_text": why_different is None,
        "why_different": why_different,
    }
    start = json.loads(VERSION_1.read_bytes())["race"] | {
        "type": "start",
        "method": {"name": "chain", "gamma": 4},
        "notes": [],
        "passes": [{"tokens": tokens, "seconds": seconds} for tokens, seconds in PASSES.items()],
    }
    told = [step_event(name, step) for name, steps in lanes.items() for step in steps]
    return Recording.of([start | about, *told, {"type": "end", "outcome": outcome}])


def models_with(head):
    target, draft = json.loads(VERSION_1.read_bytes())["race"]["models"]
    return [target, draft | {"name": "a-head", "head": head}]


def head_recording(head, kept=(4, 0, 2, 4, 3, 1)):
    """A head drafts chains of four. It reads a prompt of 9 tokens, and then those that landed."""
    steps, is_block = lane(kept), bool(head["block"])
    reads = [9, *(len(step.token_ids) for step in steps)]
    rounds = (HeadRound(is_block, read, 1 if is_block else 4, (*SURE, None)) for read in reads)
    headed = [replace(step, head=own) for step, own in zip(steps, rounds, strict=False)]
    return recording(headed, models=models_with(head))

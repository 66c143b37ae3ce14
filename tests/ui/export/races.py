"""Recordings that are hard to draw or to tabulate, made without a model."""

import itertools
import json
import re
from dataclasses import asdict

from specdec.events import Node, Seconds, Stats, Step
from specdec.race.race import step_event
from specdec.race.recording import Recording
from specdec.ui import assets
from tests.chatting import said
from tests.recordings import VERSION_1, VERSION_2
from tests.ui.made_up import BLOCK_HEAD, head_recording

AWKWARD = [
    *("007", "1e5", "TRUE", " the", "the ", "", "NA", "null", "1/2", "=1+1", "+1", "-1", "@A1"),
    *("\t=1", "\r=1", "a;=1+1", "a; -1", '"', "'", ",", "\\", "\\u0041", "\r\n", "\0", "\x1b[0m"),
    *("\x85", "\u2028", "\u202e", "\ufeff", "\uffff", "é", "😀", "]]>", "&amp;", "{{prompt}}"),
    *("$&", "{prompt}", "</text><script>boom()</script>", "</script><!--"),
]
TEXTS = {
    "chinese": "推测解码先让小模型猜测接下来的几个词。然后大模型一次检查全部。" * 9,
    "arabic": "كان يا ما كان، في عام 1984، حارس منارة (Jack Smith) وجد خريطة في زجاجة. " * 3
    + "\nשלום עולם, 3.5 ימים!\nHe said שלום עולם 12 times.",  # noqa: RUF001
    "emoji": "Hi 😀 😍 a family 👨‍👩‍👧, a flag 🇳🇴, a thumb 👍🏽 and cafe\u0301. " * 2 + "😀" * 200,
    "wide": "W" * 70 + " " + "m" * 50 + " " + "Ж" * 60 + "%@" * 99,
}


def written(tokens, draft=(4, 2, "model"), theirs=None, **about):
    """A draft is its depth, how much of it is kept, and its source. `theirs` is a rival's."""
    lanes = {"speculative": _steps(tokens, *draft), "baseline": _steps(tokens, *(theirs or ()))}
    ours, plain = (Stats.of(steps) for steps in lanes.values())
    speedup = ours.tokens_per_second / plain.tokens_per_second
    outcome = {"speculative": asdict(ours), "baseline": asdict(plain), "speedup": speedup}
    outcome |= {"speedup_with_prefill": speedup, "same_text": True, "why_different": None}
    steps = [step_event(lane, s) for lane in lanes for s in lanes[lane]]
    start = json.loads(VERSION_1.read_bytes())["race"] | about | {"type": "start"}
    return Recording.of([start, *steps, {"type": "end", "outcome": outcome}])


def _steps(tokens, depth=0, kept=0, source=None):
    steps, seconds = [], Seconds(0, 0.005 * depth, 0.1, 0.001)
    for first in range(0, len(tokens), kept + 1):
        *accepted, own = texts = tokens[first : first + kept + 1]
        drafts = [(text, "accepted") for text in accepted]
        verdicts = itertools.chain(["rejected"], itertools.repeat("discarded"))
        drafts += zip([own] * (depth - len(accepted)), verdicts, strict=False)
        nodes = [
            Node(7, text, at - 1, verdict, source) for at, (text, verdict) in enumerate(drafts)
        ]
        nodes.append(Node(7, own, len(accepted) - 1, "corrected" if depth else "plain", "target"))
        end = "length" if first + kept + 1 >= len(tokens) else None
        clock = (len(steps) + 1) * seconds.decode
        steps.append(Step("".join(texts), [7] * len(texts), tuple(nodes), seconds, clock, 0, end))
    return steps


def stopped(recording, ours, theirs):
    data = recording.model_dump() | {"outcome": None}
    del data["lanes"]["speculative"][ours:], data["lanes"]["baseline"][theirs:]
    return Recording.model_validate(data)


def races():
    shipped = {name: Recording.read(assets.recording(name)) for name in assets.RECORDINGS}
    texts = {n: written(re.findall(r"(?s) ?.{1,3}", t), prompt=t) for n, t in TEXTS.items()}
    words = [f" word{number}" for number in range(2000)]
    long_names = written(words[:9], machine="A machine " * 40, prompt="A prompt\n" * 9000)
    for model in long_names.race.models:
        model.name = "Model-" * 40
    long_names.race.method.name = "drafter_" * 40
    differing = written(words[:30], (4, 0, "lookup"))
    differing.outcome.same_text = False
    return shipped | {
        **texts,
        "version 1": Recording.read(VERSION_1),
        "version 2": Recording.read(VERSION_2),
        "head": head_recording(BLOCK_HEAD),
        "awkward": written(AWKWARD, prompt="".join(AWKWARD), date="../<b>", machine="<&>\0"),
        "rival": written(
            words[:60], theirs=(12, 3, "lookup"), rival={"name": "lookup", "gamma": 12}
        ),
        "follow-up": written(words[:9], earlier=said("Hi", "<b>Hello", system="Be brief.")),
        "system prompt": written(words[:9], earlier=said(system="Be brief.")),
        "stopped": stopped(shipped["prose"], 5, 6),
        "stopped at once": stopped(shipped["prose"], 1, 0),
        "one token": written(["Yes"], ()),
        "long": written(words),
        "long names": long_names,
        "differing": differing,
    }

"""Makes a race's figure as SVG.

In static/export/, figure.svg holds the drawing, and figure.json its words and sizes. This module
works out the values, as figure.js does for the page. A test holds the two equal.
"""

import json
from collections.abc import Sequence
from typing import Any

from ...events import DROPPED, Step
from ...race.race import LANES
from ...race.recording import Recording
from ...remote.recording import ServerRecording
from .. import assets
from .served import as_rounds
from .template import fill, rounded, spelt
from .wrapping import Line, Wrapper

_ROUND_NUMBERS = [digit * 10**power for power in range(12) for digit in (1, 2, 5)]

Values = dict[str, Any]


def design() -> Values:
    template = assets.text("export/figure.svg")
    return json.loads(assets.text("export/figure.json")) | {"template": template}


def svg(recording: Recording) -> str:
    given = design()
    if isinstance(recording, ServerRecording):
        recording, given = as_rounds(recording, given)
    return fill(given["template"], _Figure(recording, given).values())


class _Figure:
    def __init__(self, recording: Recording, design: Values) -> None:
        self._race, self._outcome = recording.race, recording.outcome
        self._lanes: dict[str, list[Step]] = dict(recording.lanes)
        self._design, self._wrapper = design, Wrapper(design["type"])

    def values(self) -> Values:
        prompt = self._fit(self._race.prompt, "prompt")
        parts = self._result() | self._timeline() | self._opening()
        return parts | {"prompt": prompt, "caption": self._caption()}

    def _say(self, phrase: str, /, **values: Any) -> str:
        words = self._design["words"][phrase]
        if isinstance(words, list):
            words = words[values["number"] != 1]
        return words.format_map(
            {key: f"{v:,}" if isinstance(v, int) else spelt(v) for key, v in values.items()}
        )

    def _fit(self, text: str, box: str) -> str:
        return "".join(self._wrapper.plain(text, self._design["boxes"][box]))

    def _method(self, lane: str) -> str:
        method = self._race.method if lane == "speculative" else self._race.rival
        if not method or method.name == "baseline":
            return self._say("plain")
        kind = "auto" if method.gamma == "auto" else "chain" if method.name == "chain" else "fixed"
        return self._say(kind, name=self._fit(method.name, "name"), gamma=method.gamma)

    def _result(self) -> Values:
        outcome, (ours, theirs) = self._outcome, self._lanes.values()
        sentence = self._say(
            ("same" if outcome.same_text else "differ") if outcome else "unfinished",
            tokens=self._say("token", number=_tokens(ours)),
            passes=self._say("pass", number=len(ours)),
            their_tokens=_tokens(theirs),
            their_passes=len(theirs),
        )
        kind, headline, aside = "stopped", self._say("stopped"), ""
        if outcome:
            speedup = rounded(outcome.speedup, 2)
            kind = "even" if speedup == 1 else "faster" if speedup > 1 else "slower"
            headline = self._say(kind, speedup=f"{speedup:.2f}")
            aside = self._say("aside", speedup=f"{rounded(outcome.speedup_with_prefill, 2):.2f}")
        colour = self._design["colours"][kind]
        return {"sentence": sentence, "colour": colour, "headline": headline, "aside": aside}

    def _timeline(self) -> Values:
        """Where passes would be too thin to see, a block stands for several of them."""
        lanes, axis = self._lanes, self._design["axis"]
        totals = {lane: _drafting(steps) + _checking(steps) for lane, steps in lanes.items()}
        span = max(*totals.values(), 1e-6)
        scale = axis["width"] / span
        each = _round_number(max(map(len, lanes.values())) / axis["most_blocks"])
        step = _round_number(1e6 * span / axis["most_ticks"])
        marks = (index * step / 1e6 for index in range(axis["most_ticks"] + 1))
        drafted = self._design["shows_drafting"] and any(map(_has_drafts, lanes.values()))
        return {
            "axis": axis["width"],
            "block": self._say("block", number=each),
            "drafted": [{}] if drafted else [],
            "ticks": [{"x": rounded(at * scale, 1), "label": at} for at in marks if at <= span],
            "lanes": [
                self._design["lanes"][lane]
                | self._blocks(lanes[lane], each, scale)
                | {
                    "title": self._title(lane),
                    "count": self._say("pass", number=len(lanes[lane])),
                    "seconds": rounded(totals[lane], 4 if span < 1 else 2),
                    "end": rounded(totals[lane] * scale + axis["label_gap"], 1),
                }
                for lane in LANES
            ],
        }

    def _title(self, lane: str) -> str:
        name = "rival" if lane == "baseline" and self._race.rival else lane
        return self._fit(self._say(name, method=self._method(lane)), "title")

    def _blocks(self, steps: Sequence[Step], each: int, scale: float) -> Values:
        drafts, passes, x = [], [], 0.0
        for first in range(0, len(steps), each):
            group = steps[first : first + each]
            draft, check = scale * _drafting(group), scale * _checking(group)
            if _has_drafts(group):
                drafts.append({"x": rounded(x, 1), "width": rounded(draft, 1)})
            gap = min(self._design["axis"]["gap"], check / 4)
            passes.append({"x": rounded(x + draft, 1), "width": rounded(check - gap, 1)})
            x += draft + check
        return {"drafts": drafts, "passes": passes}

    def _opening(self) -> Values:
        nodes = (node for step in self._lanes["speculative"] for node in step.nodes)
        kept = ((n.text, n.source) for n in nodes if n.verdict not in DROPPED)
        lines = self._wrapper.wrap(kept, self._design["boxes"]["text"])
        shown = {writer for line in lines for _, writer in line.runs}
        writers = self._design["writers"]
        if any(getattr(model, "head", None) for model in self._race.models):
            writers = writers | {"model": writers["model"] | self._design["head"]}
        return {
            "writers": [style for name, style in writers.items() if name in shown],
            "lines": [self._line(index, line) for index, line in enumerate(lines)],
        }

    def _line(self, index: int, line: Line) -> Values:
        writers, box = self._design["writers"], self._design["boxes"]["text"]
        return {
            "x": box["x"] + (box["width"] if line.is_right_to_left else 0),
            "y": box["y"] + index * box["leading"],
            "size": box["size"],
            "anchor": "end" if line.is_right_to_left else "start",
            "runs": [writers[writer or "target"] | {"text": text} for text, writer in line.runs],
        }

    def _caption(self) -> list[Values]:
        """A draft model that was loaded but never drafted is not named."""
        race, box = self._race, self._design["boxes"]["caption"]
        models, draft, *_ = *(self._fit(model.name, "name") for model in race.models), ""
        nodes = (node for steps in self._lanes.values() for step in steps for node in step.nodes)
        if draft and any(node.source == "model" for node in nodes):
            models = self._say("drafted_by", target=models, draft=draft)
        method, theirs = map(self._method, LANES)
        if race.rival:
            method = self._say("against", ours=method, theirs=theirs)
        sampling, temperature = "", race.settings.get("temperature")
        if isinstance(temperature, int | float) and not isinstance(temperature, bool):
            sampling = self._say("temperature", temperature=rounded(temperature, 3))
        roles, context = [said.role for said in race.earlier], ""
        if roles:
            turns = roles.count("user")
            context = self._say("turn", turn=turns + 1) if turns else self._say("system")
        parts = filter(None, (models, method, sampling, context, race.machine, race.date))
        lines = enumerate(self._wrapper.plain(" · ".join(parts), box))
        return [{"text": text, "y": box["y"] + index * box["leading"]} for index, text in lines]


def _round_number(least: float) -> int:
    return next((number for number in _ROUND_NUMBERS if number >= least), _ROUND_NUMBERS[-1])


def _tokens(steps: Sequence[Step]) -> int:
    return sum(len(step.token_ids) for step in steps)


def _has_drafts(steps: Sequence[Step]) -> bool:
    return any(node.source != "target" for step in steps for node in step.nodes)


def _drafting(steps: Sequence[Step]) -> float:
    return sum(step.seconds.draft for step in steps)


def _checking(steps: Sequence[Step]) -> float:
    return sum(step.seconds.target + step.seconds.verify for step in steps)

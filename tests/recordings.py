"""A stored recording, and the ways in which one gets spoilt."""

import json
from pathlib import Path

VERSION_1 = Path(__file__).parent / "data" / "recording-1.json"  # never to be written again


def changed(*path, to):
    data = part = json.loads(VERSION_1.read_text(encoding="utf-8"))
    for key in path[:-1]:
        part = part[key]
    if to is ...:
        del part[path[-1]]
    else:
        part[path[-1]] = to
    return json.dumps(data).encode()


def as_an_editor_saved_it():
    text = json.dumps(json.loads(VERSION_1.read_bytes()), indent=2)
    text = "# For the talk\n\n" + text.replace("\n", '\n  // "format": [\n', 1)
    return text.replace("\n", "\r\n").encode("utf-8-sig")


def spoilt():
    """Each file's bytes, and a pattern for the reason."""
    step = "lanes", "speculative", 1
    *drafts, own = json.loads(VERSION_1.read_bytes())["lanes"]["speculative"][1]["nodes"]
    unanswered = [*drafts, own | {"verdict": "rejected", "source": "model"}]
    unanswered.append(own | {"verdict": "accepted", "source": "model"})
    return [
        (b"", "is damaged"),
        (VERSION_1.read_bytes()[:900], "is damaged"),
        (b"\xff\xfe{\x00", "UTF-8"),
        (b"[" * 50_000 + b"]" * 50_000, "nests deeper than the limit of 16"),
        (b"[" * 17 + b"]" * 17, "nests deeper than the limit of 16"),
        (b"[" * 16 + b"]" * 16, "is not a specdec recording"),
        (VERSION_1.read_bytes().replace(b'"seed"', b'"seed":"1","seed"'), 'repeats the key "seed"'),
        (VERSION_1.read_bytes().replace(b'"limit"', b'"limt"'), "race.limt: no such key"),
        (b'{"version": 2, "prompts": []}', "is not a specdec recording"),
        (changed("version", to=2), "version 2, but this specdec reads up to 1. Upgrade"),
        (as_an_editor_saved_it().replace(b'"version": 1', b'"version": 3'), "version 3"),
        (changed("race", "models", to=...), "is damaged: race.*models"),
        (changed(*step, "clock", to="soon"), "lanes.speculative.1.clock"),
        (changed(*step, "seconds", "draft", to=-1), "lanes.speculative.1.seconds.draft"),
        (changed(*step, "nodes", 0, "verdict", to="<b>"), "lanes.speculative.1.nodes.0.verdict"),
        (changed(*step, "nodes", 0, "parent", to=0), "lanes.speculative.1 does not fit"),
        (changed(*step, "nodes", -1, "source", to="model"), "lanes.speculative.1 does not fit"),
        (changed(*step, "nodes", to=unanswered), "lanes.speculative.1 does not fit"),
        (changed(*step, "token_ids", to=[0]), "lanes.speculative.1 does not fit"),
        (changed(*step, "clock", to=0), "lanes.speculative.1 does not fit"),
        (changed(*step, "decisions", 0, "after", to=40), "lanes.speculative.1 does not fit"),
        (changed("lanes", "baseline", -1, to=...), "lanes.baseline stops short"),
    ]

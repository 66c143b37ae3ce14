"""Plots speed against quality for specdec and llama.cpp, as an SVG for light and dark pages.

python -m benchmarks.speed_quality quality.json bfloat16=a.json 8bit=b.json 4bit=c.json > plot.svg

The first file is from benchmarks.quality. The others are from `specdec bench --json`, each under
the precision at which specdec ran. A GGUF file that several runs timed gets its best run's speeds.
"""

import json
import math
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 720, 420, 56, 700, 48, 364
# The picture has its own ground, since a page's theme may differ from the system's.
STYLE = """
svg { --ground: #fff; --ink: #1f2328; --grid: #d8dee4; --ours: #047857; --theirs: #c2410c;
  font: 14px system-ui, sans-serif }
@media (prefers-color-scheme: dark) {
  svg { --ground: #0d1117; --ink: #e6edf3; --grid: #30363d; --ours: #34d399; --theirs: #fb923c } }
g { color: var(--ink) } .ours { color: var(--ours) } .theirs { color: var(--theirs) }
rect { fill: var(--ground) } text { fill: currentColor; text-anchor: middle }
.start { text-anchor: start } .end { text-anchor: end }
path, circle { stroke: currentColor; stroke-width: 2; fill: currentColor }
.grid { stroke: var(--grid); stroke-width: 1 } .plain { fill: var(--ground) }
"""


class Point(NamedTuple):
    side: str  # It is "ours" or "theirs".
    label: str
    kl: float
    plain: float  # tokens a second
    speculative: float


def points(quality: dict[str, Any], runs: dict[str, Any]) -> list[Point]:
    if len({run["prompt_set"]["sha256"] for run in runs.values()}) > 1:
        sys.exit("These runs are not about the same prompts.")
    ours, theirs = [], []
    for precision, run in runs.items():
        rate = {name: own["tokens_per_second"] for name, own in run["overall"]["methods"].items()}
        kl = quality["specdec"][precision]["kl"]
        ours.append(Point("ours", precision, kl, rate["baseline"], rate["auto"]))
        files: dict[tuple[str, str], dict[str, float]] = {}
        for entry in run["methods"]:
            if (served := entry["llama_cpp"]) and entry["name"] in rate:
                ways = files.setdefault((served["label"], served["file"]), {})
                ways[entry["method"]] = rate[entry["name"]]
        for (label, file), ways in files.items():
            kl, plain = quality["llama.cpp"][file]["kl"], ways.pop("plain")
            theirs.append(Point("theirs", label, kl, plain, max(ways.values(), default=plain)))
    best = {point.label: point for point in sorted(theirs, key=lambda point: max(point[3:]))}
    return [*best.values(), *ours]


def draw(shown: list[Point]) -> Iterator[str]:
    # llama-perplexity prints six decimals, so anything less is drawn at that limit.
    powers = [math.log10(max(point.kl, 1e-6)) for point in shown]
    low, high = math.floor(min(powers) - 0.2), math.ceil(max(powers) + 0.2)
    fastest = max(max(point[3:]) for point in shown)
    step = next(m * 10**e for e in range(9) for m in (1, 2, 5) if 7 * m * 10**e > fastest)
    top = step * math.ceil(1.1 * fastest / step)

    def x(power: float) -> int:
        return round(LEFT + (RIGHT - LEFT) * (power - low) / (high - low))

    def y(rate: float) -> int:
        return round(BOTTOM - (BOTTOM - TOP) * rate / top)

    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" role="img">'
    yield "<title>Speed against quality, for specdec and llama.cpp</title>"
    yield f'<style>{STYLE}</style><rect width="{WIDTH}" height="{HEIGHT}" rx="8"/><g>'
    for rate in range(0, top + 1, step):
        yield f'<path class="grid" d="M{LEFT} {y(rate)}H{RIGHT}"/>'
        yield _text(LEFT - 8, y(rate) + 5, str(rate), "end")
    for power in range(low, high + 1):
        yield f'<path class="grid" d="M{x(power)} {TOP}V{BOTTOM}"/>'
        yield _text(x(power), BOTTOM + 20, f"{10.0**power:.{max(-power, 0)}f}")
    yield _text(WIDTH // 2, HEIGHT - 12, "mean KL from float32 (further left is more faithful)")
    yield _text(16, 28, "tokens/s", "start")
    yield _text(250, 28, "specdec", "start ours") + _text(325, 28, "llama.cpp", "start theirs")
    yield _dot(440, 23, "plain") + _text(452, 28, "plain", "start")
    yield _dot(520, 23) + _text(532, 28, "speculative, at its best", "start")
    taken: list[tuple[int, int]] = []
    for point, position in zip(shown, powers, strict=True):
        across, plain, speculative = x(position), y(point.plain), y(point.speculative)
        yield f'<g class="{point.side}"><path d="M{across} {plain}V{speculative}"/>'
        yield _dot(across, plain, "plain") + _dot(across, speculative)
        # Our labels stand above their points and llama.cpp's below, clear of the earlier ones.
        ours = point.side == "ours"
        down = min(plain, speculative) - 12 if ours else max(plain, speculative) + 22
        while any(abs(across - a) < 70 and abs(down - d) < 16 for a, d in taken):
            down += -4 if ours else 4
        taken.append((across, down))
        yield _text(across, down, point.label) + "</g>"
    yield "</g></svg>"


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text class="{style}" x="{x}" y="{y}">{escape(words)}</text>'


def _dot(x: int, y: int, style: str = "") -> str:
    return f'<circle class="{style}" cx="{x}" cy="{y}" r="5"/>'


def main(arguments: list[str]) -> None:
    named = dict(argument.partition("=")[::2] for argument in arguments[1:])
    if not named or not all(named.values()):
        sys.exit(__doc__)
    try:
        quality = json.loads(Path(arguments[0]).read_bytes())
        runs = {name: json.loads(Path(file).read_bytes()) for name, file in named.items()}
        shown = points(quality, runs)
    except (OSError, ValueError) as error:
        sys.exit(f"Could not read the results: {error}")
    except KeyError as error:
        sys.exit(f"The results lack {error}.")
    print("\n".join(draw(shown)))


if __name__ == "__main__":
    main(sys.argv[1:])

"""Turns the result into plain cells and sentences, which the terminal and the report both show."""

from collections.abc import Iterator

from ....race.race import LANES
from ..tables import Data, Table, origin
from .figures import GAINS, LEAST_GAIN, has_gain
from .run import REPEATS

TITLES = {
    "reader": "Tokens a second for one reader, from the first token on",
    "total": "Tokens a second in total, with the prompts",
}
_SUBJECTS = {"reader": "For one reader", "total": "In total throughput"}


def servers(result: Data) -> list[str]:
    described = zip(LANES, result["servers"], strict=True)
    return [f"{lane.title()}: {each['model']} on {each['software']}" for lane, each in described]


def _rate(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}"


def _gain(figures: Data, name: str) -> str:
    speedup, span = figures[f"{name}_speedup"], figures[f"{name}_speedup_range"]
    return f"{speedup:.2f}× ({span[0]:.2f}-{span[1]:.2f})" if span else "-"


def _detail(figures: Data) -> list[str]:
    def wait(own: Data) -> str:
        median, high = (1e3 * own[f"first_token_seconds_{key}"] for key in ("median", "p95"))
        return f"{median:,.0f} ({high:,.0f})"

    ours = figures["speculative"]
    kept = f"{ours['accepted'] / ours['drafted']:.0%}" if ours["drafted"] else "-"
    same = "{same_texts}/{requests}".format(**figures)
    return [str(figures["concurrency"]), *(wait(figures[lane]) for lane in LANES), kept, same]


def tables(result: Data) -> Iterator[Table]:
    headings = ["load", *LANES, "drafts kept", "same text"]
    title = "Milliseconds to the first token: median (95th percentile)"
    yield Table(title, headings, [_detail(figures) for figures in result["loads"]])
    for name, title in TITLES.items():
        rows = [
            [
                str(figures["concurrency"]),
                *(_rate(figures[lane][f"{name}_tokens_per_second"]) for lane in LANES),
                _gain(figures, name),
            ]
            for figures in result["loads"]
        ]
        yield Table(title, ["load", *LANES, "speed-up"], rows)


def verdicts(result: Data) -> Iterator[str]:
    for name in GAINS:
        yield f"{_SUBJECTS[name]}, {_verdict(result['loads'], name, result['gain_gone_at'][name])}."


def _verdict(loads: list[Data], name: str, gone: int | None) -> str:
    def at(figures: Data) -> str:
        return f"at a load of {figures['concurrency']} ({figures[f'{name}_speedup']:.2f}×)"

    measured = [figures for figures in loads if figures[f"{name}_speedup"] is not None]
    gaining = [figures for figures in measured if has_gain(figures, name)]
    if not measured:
        return "no speed could be measured, since the answers arrived in one piece"
    if not gaining:
        return f"there is no clear gain, even {at(measured[0])}"
    if gone is None and not has_gain(measured[0], name):
        return f"there is no clear gain {at(measured[0])}, but there is one {at(gaining[-1])}"
    if gone is None:
        return f"there is still a gain {at(gaining[-1])}, the highest that was tried"
    (first,) = (figures for figures in loads if figures["concurrency"] == gone)
    is_doubtful = first[f"{name}_speedup"] >= LEAST_GAIN
    lost = "is lost in the noise" if is_doubtful else "is gone"
    return f"the gain {lost} {at(first)}. It last held {at(gaining[-1])}"


def notes(result: Data) -> Iterator[str]:
    yield origin(result)
    if result["cut_short"]:
        last = result["loads"][-1]["concurrency"]
        yield f"Cut short after a load of {last}. {result['cut_short']}"
    yield (
        "The load is the number of requests at once. The servers ran "
        f"{'at the same time' if result['at_once'] else 'in turn'}, {REPEATS} times each, and the "
        f"brackets give the lowest and highest speed-up. A gain counts from {LEAST_GAIN:.2f}×, if "
        "every repeat shows one."
    )
    if result["numbered_prompts"]:
        yield "Each prompt was opened with a number of its own, so that no cache could hold it."
    else:
        yield "The servers were asked to take no prompt from their caches."
    if len(result["loads"]) > 1 or result["loads"][0]["requests"] > result["prompt_set"]["count"]:
        yield (
            "Prompts were repeated. That flatters a drafter that remembers earlier answers, such "
            "as ngram-mod or suffix."
        )
    yield from (f"Warning: {warning}" for warning in result["warnings"])

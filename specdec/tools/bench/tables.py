"""Turns the result into plain cells and sentences, which the terminal and the report both show."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Data = dict[str, Any]

INTERRUPTED = "Interrupted."  # A result that Ctrl-C has cut short gives this reason.

_LEGEND = (
    "hf is transformers. Its first round includes reading the prompt, so its tok/s and speed-up "
    "leave that round out; with prefill, everything counts. Intervals are 95%, over prompts."
)
_LLAMA_LEGEND = (
    "llama.cpp is timed by its own server. Its tok/s and speed-up leave out the first token, and "
    "our side of a speed-up leaves out the first round. Reading is the time to the first token. "
    "Its text may part from ours, since it rounds differently."
)
_SHORT = {
    "max_matching_ngram_size": "n-gram",
    "num_assistant_tokens": "length",
    "assistant_confidence_threshold": "threshold",
    "prompt_lookup_num_tokens": "length",
}
_PARTINGS_SHOWN = 3


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


def _number(value: float | None, digits: int, scale: float = 1) -> str:
    if value is None:
        return "-"
    return f"{value * scale:.{digits if value * scale < 100 else 0}f}"


def _ratio(figures: Data, key: str) -> str:
    if figures.get(key) is None:
        return "-"
    interval = figures[f"{key}_interval"]
    if interval is None or interval == [1, 1]:
        return f"{figures[key]:.2f}×"
    return f"{figures[key]:.2f}× ({interval[0]:.2f}-{interval[1]:.2f})"


def _same(figures: Data) -> str:
    return "-" if figures["same_text"] is None else "{same_prompts}/{prompts}".format(**figures)


_SPEED: dict[str, Callable[[Data], str]] = {
    "tok/s": lambda f: _number(f["tokens_per_second"], 1),
    "speed-up": lambda f: _ratio(f, "speedup"),
    "tok/s with\nprefill": lambda f: _number(f["tokens_per_second_with_prefill"], 1),
    "speed-up\nwith prefill": lambda f: _ratio(f, "speedup_with_prefill"),
    "same\ntext": _same,
}
_DETAIL: dict[str, Callable[[Data], str]] = {
    "prefill\ntok/s": lambda f: _number(f["prefill_tokens_per_second"], 1),
    "first\ntoken ms": lambda f: _number(f["first_token_seconds"], 0, 1e3),
    "ms/token\nmedian": lambda f: _number(f["token_seconds_median"], 1, 1e3),
    "p95": lambda f: _number(f["token_seconds_p95"], 1, 1e3),
    "drafts\nkept": lambda f: f"{f['acceptance_rate']:.0%}" if f["drafted"] else "-",
    "alpha": lambda f: _number(f["alpha"] if f["drafted"] else None, 2),
    "tokens\na pass": lambda f: _number(f["tokens_per_pass"], 2),
}
_MEMORY = {"peak\nGB": lambda f: _number(f["peak_bytes"], 2, 1e-9)}


def _of_group(title: str, group: Data) -> list[Table]:
    """Returns two tables, since one would not fit in 80 columns."""
    count = group["methods"]["baseline"]["prompts"]

    def table(title: str, columns: dict[str, Callable[[Data], str]]) -> Table:
        rows = [[name, *(c(f) for c in columns.values())] for name, f in group["methods"].items()]
        return Table(title, ["method", *columns], rows)

    weighed = any(figures["peak_bytes"] for figures in group["methods"].values())
    detail = _DETAIL | _MEMORY if weighed else _DETAIL
    return [table(f"{title}: {count} prompt{'s' * (count != 1)}", _SPEED), table("", detail)]


def by_task(result: Data) -> list[Table]:
    """A single task gets no tables, since they would repeat the overall ones."""
    tasks = result["tasks"] if len(result["tasks"]) > 1 else {}
    return [table for task, group in tasks.items() for table in _of_group(task, group)]


def overall(result: Data) -> list[Table]:
    tables = _of_group("overall", result["overall"])
    if comparisons := result["overall"]["comparisons"]:
        rows = [
            [
                row["against"] + " (best fixed)" * (row["role"] == "best fixed"),
                _ratio(row, "speedup"),
                _ratio(row, "speedup_with_prefill"),
            ]
            for row in comparisons
        ]
        title = f"{comparisons[0]['method']} against the others"
        tables.append(Table(title, ["against", "speed-up", "with prefill"], rows))
    if by_file := result["overall"]["llama_cpp"]:
        rows = [
            [
                "reading" if row["role"] == "reading" else row["method"],
                row["against"].removeprefix("llama.cpp ") + " (best)" * (row["role"] == "best"),
                _ratio(row, "speedup"),
                _ratio(row, "speedup_with_prefill"),
            ]
            for row in by_file
        ]
        headings = ["specdec", "llama.cpp", "speed-up", "with prefill"]
        tables.append(Table("specdec against llama.cpp", headings, rows))
    return tables


def trials(result: Data) -> list[Table]:
    rows = [
        [
            f"{method['name']}: {trial['options'].get('flags') or _settings(trial)}",
            "-" if trial["problem"] else f"{trial['tokens']} in {trial['seconds']:.2f} s",
            "failed" if trial["problem"] else "chosen" * trial["chosen"],
        ]
        for method in result["methods"]
        for trial in method["trials"]
    ]
    return [Table("the peers' trials", ["candidate", "tokens", ""], rows)] if rows else []


def origin(result: Data) -> str:
    """Says when the run began, and on which prompts."""
    file, count, digest = (result["prompt_set"][key] for key in ("file", "count", "sha256"))
    prompts = f"{count} prompt{'s' * (count != 1)} of {file or 'the shipped set'}"
    return f"Started {result['started']}, on {prompts} (sha256 {digest[:12]})."


def notes(result: Data) -> Iterator[str]:
    yield origin(result)
    yield from result["notes"]
    if result["cut_short"]:
        yield f"Cut short after prompt {len(result['prompts'])}. {result['cut_short']}"
    if result["batch_size"] > 1:
        yield (
            f"Up to {result['batch_size']} prompts share a pass, in the baseline too. tok/s is "
            "that of all together; first token and ms/token are one's, once it has a place."
        )
    for method in result["methods"]:
        yield from _about(method, result["prompts"])
    if any(method["llama_cpp"] for method in result["methods"]):
        yield _LLAMA_LEGEND
    if any(method["peer"] and not method["llama_cpp"] for method in result["methods"]):
        yield _LEGEND
        if result["machine"]["gpu"]:
            yield "The peers ran without a static cache and torch.compile, which can help on a GPU."
    yield "In ms/token, a round's tokens share its time: the wait between rounds is longer."
    read, ceiling = result["weight_bytes_per_second"], result["memory_bytes_per_second"]
    share = f": {read / ceiling:.0%} of the {ceiling / 1e9:.1f} GB/s measured" if ceiling else ""
    yield f"Plain decoding reads the weights at {read / 1e9:.1f} GB/s{share}."
    yield (
        f"Private memory: {result['private_bytes'] / 1e9:.2f} GB. "
        f"Ready {result['ready_seconds']:.0f} s after the start."
    )


def _about(method: Data, prompts: list[Data]) -> Iterator[str]:
    name = method["name"]
    if name == "auto" and method["method"] != "auto":
        yield f"auto runs as {method['method']}, with gamma {method['gamma']}."
    yield from (f"{name}: {problem}" for problem in method["problems"])
    if served := method["llama_cpp"]:
        files = " and ".join(filter(None, [served["file"], served["draft"]]))
        yield f"{name} runs {files} with --threads {served['threads']} {served['flags']}"
        failed = (trial for trial in method["trials"] if trial["problem"])
        yield from (f"{name} failed with {t['options']['flags']}. {t['problem']}" for t in failed)
        return
    for trial in method["trials"]:
        if trial["chosen"]:
            yield f"{name} runs in {_settings(trial)}."
        elif trial["problem"] and any(other["chosen"] for other in method["trials"]):
            yield f"{name} was not tried further in {trial['dtype']}. {trial['problem']}"
    places = [
        f"token {own['parts_at'] + 1} of prompt {row['index'] + 1}"
        for row in prompts
        if (own := row["methods"].get(name)) and own["parts_at"] is not None
    ]
    if places:
        more = f" and in {len(places) - _PARTINGS_SHOWN} more" * (len(places) > _PARTINGS_SHOWN)
        yield f"{name} parts from the baseline at {', '.join(places[:_PARTINGS_SHOWN])}{more}."


def _settings(trial: Data) -> str:
    """Leaves out the options that are off, which are a constant schedule and a threshold of 0."""
    options = {k: v for k, v in trial["options"].items() if v not in ("constant", 0)}
    words = (v if isinstance(v, str) else f"{_SHORT[k]} {v}" for k, v in options.items())
    return ", ".join([trial["dtype"], *words])

"""Groups the figures of the runs by prompt, by task and overall."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from math import inf
from typing import Any

from .figures import Run, compare, compare_reading, parting, summarise
from .trials import Trial


@dataclass
class Entry:
    """An Entry is one of our methods at one gamma, or a peer. The first is the baseline."""

    name: str
    method: str
    gamma: int | str | None = None
    peer: bool = False
    trials: list[Trial] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    llama_cpp: dict[str, Any] | None = None  # It says how llama.cpp's server ran.
    peaks: dict[str, int] = field(default_factory=dict)  # bytes, by task


@dataclass(frozen=True)
class PromptRuns:
    index: int
    task: str
    runs: dict[str, Run]  # A peer that failed on this prompt has no run.


def tabulate(entries: Sequence[Entry], prompts: Sequence[PromptRuns]) -> dict[str, Any]:
    tasks = dict.fromkeys(prompt.task for prompt in prompts)
    return {
        "methods": [{k: v for k, v in asdict(e).items() if k != "peaks"} for e in entries],
        "overall": _group(entries, [prompt.runs for prompt in prompts], None),
        "tasks": {t: _group(entries, [p.runs for p in prompts if p.task == t], t) for t in tasks},
        "prompts": [_prompt(entries, prompt) for prompt in prompts],
    }


def _group(
    entries: Sequence[Entry], runs: list[dict[str, Run]], task: str | None
) -> dict[str, Any]:
    def paired(one: str, other: str) -> tuple[list[Run], list[Run]]:
        both = [by_name for by_name in runs if one in by_name and other in by_name]
        return [by_name[one] for by_name in both], [by_name[other] for by_name in both]

    methods: dict[str, dict[str, Any]] = {}
    for entry in entries:
        own, baseline = paired(entry.name, "baseline")
        peak = entry.peaks.get(task) if task else max(entry.peaks.values(), default=None)
        if own:
            methods[entry.name] = summarise(own, baseline) | {"peak_bytes": peak}

    # Auto, or else our fastest, is compared with the baseline, our best other method and each peer.
    ours = [entry.name for entry in entries[1:] if not entry.peer]
    ours.sort(key=lambda name: (name != "auto", -methods[name]["tokens_per_second"]))
    subject = ours[0] if ours else "baseline"
    rivals = [("baseline", "baseline"), *(("best fixed", name) for name in ours[1:2])]
    rivals += [("peer", entry.name) for entry in entries if entry.peer]
    comparisons = [
        {"method": subject, "against": name, "role": role, **compare(*paired(subject, name))}
        for role, name in rivals
        if name in methods and name != subject
    ]
    served = [entry for entry in entries if entry.llama_cpp and entry.name in methods]
    by_file = list(_against_llama_cpp(served, subject, paired))
    return {"methods": methods, "comparisons": comparisons, "llama_cpp": by_file}


def _against_llama_cpp(
    served: Sequence[Entry], subject: str, paired: Callable[[str, str], tuple[list[Run], list[Run]]]
) -> Iterator[dict[str, Any]]:
    """Yields each file's rows. Its best is the way that leaves us the smallest speed-up."""

    def row(role: str, ours: str, theirs: Entry, how: Any = compare) -> dict[str, Any]:
        figures = how(*paired(ours, theirs.name))
        return {"role": role, "method": ours, "against": theirs.name, **figures}

    files: dict[str, list[Entry]] = {}
    for entry in served:
        files.setdefault((entry.llama_cpp or {})["label"], []).append(entry)
    for ways in files.values():
        yield min((row("best", subject, way) for way in ways), key=lambda r: r["speedup"] or inf)
        for plain in (way for way in ways if way.method == "plain"):
            yield row("plain", "baseline", plain)
            yield row("reading", "baseline", plain, compare_reading)


def _prompt(entries: Sequence[Entry], prompt: PromptRuns) -> dict[str, Any]:
    baseline, methods = prompt.runs["baseline"], {}
    margins = dict(enumerate(step.nodes[0].margin for step in baseline.steps))
    for entry in entries:
        if run := prompt.runs.get(entry.name):
            where = parting(run, baseline)
            methods[entry.name] = summarise([run], [baseline]) | {
                "token_ids": run.token_ids,
                "finish_reason": run.steps[-1].finish_reason,
                "parts_at": where,
                "margin": None if where is None else margins.get(where),
            }
    about = {"prompt_tokens": baseline.prompt_tokens, "seed": baseline.steps[0].seed}
    return {"index": prompt.index, "task": prompt.task, **about, "methods": methods}

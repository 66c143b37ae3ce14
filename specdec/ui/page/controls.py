"""Builds the controls beside the race, and translates between their values and the settings."""

from typing import Any, get_args

import gradio as gr

from ...engine.prompts import Message
from ...loading.pairs import Catalogue, Pair
from ...methods import BASELINE, UNTIMED_GAMMA, Method
from ...settings import Checked, LoadOptions, Settings, Slider
from ...template_kwargs import THINKING
from ...tools.prompt_files import Task, first_of_each, read_prompts
from ..jobs.job_queue import LazyPair
from ..jobs.limits import Limits
from .forms import RaceForm, RivalForm
from .method_control import (
    chosen_rival,
    link_methods,
    method_control,
    method_table,
    rival_control,
    runnable,
)
from .pair_control import (
    OWN,
    UNCHOSEN,
    FirstPair,
    chosen_pair,
    draftless,
    pair_fields,
    precision_of,
)
from .scenes import Scene

_CONTINUATION = Task("continuation", "The best way to learn a new language is")


def _choices(declared: type[Checked], name: str) -> list[str]:
    """Returns a setting's values, as they are spelt on the command line."""

    def spelt(kind: Any) -> list[str]:
        parts = get_args(kind)
        return [value for part in parts for value in spelt(part)] if parts else [kind]

    return spelt(declared.model_fields[name].annotation)


def _typed(settings: Settings) -> dict[str, Any]:
    """Returns the settings that the page's fields hold in another form."""
    return {
        "seed": "" if settings.seed is None else str(settings.seed),
        "stop": "\n".join(stop.replace("\n", r"\n") for stop in settings.stop),
        "thinking": settings.chat_template_kwargs.get(THINKING, False),
    }


def _untyped(values: dict[str, Any]) -> dict[str, Any]:
    """Reverses `_typed`. A value that is not text is left for Settings to judge."""
    seed, stop = values["seed"], values["stop"]
    if isinstance(seed, str):
        seed = seed.strip() or None
    if isinstance(stop, str):
        stop = [line.replace(r"\n", "\n") for line in stop.splitlines() if line]
    # The server's own values for the template stay, apart from the one that has a switch.
    kwargs = {k: v for k, v in values["chat_template_kwargs"].items() if k != THINKING}
    if values["thinking"] is not False:
        kwargs[THINKING] = values["thinking"]
    rest = {name: value for name, value in values.items() if name != "thinking"}
    return rest | {"seed": seed, "stop": stop, "chat_template_kwargs": kwargs}


def _described(field: Any) -> dict[str, Any]:
    """Tells the browser where a field is, what it opens on, and what it may hold."""
    choices = [value for _, value in getattr(field, "choices", ())]
    return {"id": field.elem_id, "first": field.value, "choices": choices or None}


class Controls:
    """Adds the controls to the enclosing `gr.Blocks`. Each field has its setting's name.

    With `limits` there are no fields for what is loaded or how, so no request can change that.
    """

    def __init__(
        self, catalogue: Catalogue, first: FirstPair, settings: Settings, limits: Limits | None
    ) -> None:
        self._limits = limits
        self._catalogue = catalogue
        self._first = first
        self._settings = settings
        self._examples = [*first_of_each(read_prompts(), 1), _CONTINUATION]
        self._fields = pair_fields(catalogue, first, public=limits is not None)
        self._add_prompt()
        with gr.Row(elem_id="actions"):
            self.run = gr.Button("Run", variant="primary", elem_id="run", min_width=0, scale=2)
            self.stop = gr.Button("Stop", elem_id="stop", min_width=0, scale=1)
        # If a pair that is yet to be chosen has no draft, choosing it changes the method.
        has_draft = not isinstance(first, str) or bool(catalogue.get(first).draft)
        self._fields["method"] = method_control(settings, has_draft)
        self._add_settings()
        link_methods(self._fields)
        with gr.Accordion("More settings", open=False, elem_id="more"):
            self._add_rest()
        self.inputs, self.pair = list(self._fields.values()), self._fields["pair"]
        self.gammas = [self._fields["gamma"], self._fields["rival_gamma"]]

    @property
    def given(self) -> dict[str, Any]:
        """Returns the data that the scripts in static/gradio/ need about the controls."""
        return {
            "advises": self._limits is None,
            "examples": [example.prompt for example in self._examples],
            "fields": {name: _described(field) for name, field in self._fields.items()},
            "untimedGamma": UNTIMED_GAMMA,
            "methods": method_table(self._settings),
            "draftless": draftless(self._catalogue),
            "ownPair": OWN,
            "unchosenPair": UNCHOSEN,
        }

    def read(self, raw: tuple[Any, ...]) -> tuple[LazyPair, str, Settings]:
        """Checks the browser's values for `inputs`, and returns the pair, prompt and settings."""
        values = dict(zip(self._fields, raw, strict=True))
        values = {name: values[name] for name in values if name not in RivalForm.model_fields}
        names = [name for name in RaceForm.model_fields if name in values]
        form = RaceForm.parse({name: values.pop(name) for name in names})
        runner = values.pop("runner", "")

        def chosen() -> Pair:
            pair = chosen_pair(form, self._catalogue, self._first, self._limits is not None)
            return pair if runner == "" else pair.changed({"runner": runner})

        waits = form.pair == UNCHOSEN and not (isinstance(self._first, str) or self._first.done())
        pair: LazyPair = chosen if waits else chosen()
        # With a number, method auto would be a fixed chain under another name.
        if form.auto_gamma or values["method"] == "auto":
            values["gamma"] = "auto"
        # The browser knows the server's own drafter only by name, and can name no other.
        if values["method"] == Method.of(self._settings.method).name:
            values["method"] = self._settings.method
        return pair, form.prompt, Settings.parse(_untyped(self._settings.model_dump() | values))

    def rival(self, raw: tuple[Any, ...]) -> Method:
        """Checks the same values, and returns the second lane's method."""
        values = dict(zip(self._fields, raw, strict=True))
        form = RivalForm.parse({name: values[name] for name in RivalForm.model_fields})
        return chosen_rival(form, self._settings)

    def system(self, raw: tuple[Any, ...]) -> tuple[Message, ...]:
        """Checks the same values, and returns the system prompt, if any, as a message."""
        values = dict(zip(self._fields, raw, strict=True))
        form = RaceForm.parse({n: values[n] for n in RaceForm.model_fields if n in values})
        return ({"role": "system", "content": form.system},) if form.system.strip() else ()

    def showing(self, scene: Scene) -> list[Any]:
        """Returns a scene's values for `inputs`, with None where a control keeps its value."""
        automatic = scene.gamma == "auto"
        pair = scene.pair if scene.pair in self._catalogue.pairs else None
        has_draft = pair is None or bool(self._catalogue.get(pair).draft)
        values = scene.model_dump() | {
            "pair": pair,
            "method": runnable(Method.of(scene.method, scene.gamma), has_draft),
            "gamma": None if automatic else scene.gamma,
            "auto_gamma": automatic,
            "rival": BASELINE.name,
            "system": "",
            **_typed(scene),
        }
        return [values.get(name) for name in self._fields]

    def applying(self, raw: tuple[Any, ...], best: dict[str, Any]) -> list[Any] | None:
        """Returns values as `showing` does, for the advice that was given on the values `raw`."""
        if best["method"] == "baseline":
            return None
        asked, pair = dict(zip(self._fields, raw, strict=True)), self.read(raw)[0]
        assert isinstance(pair, Pair), "the advisor has run on it"
        values = {name: asked[name] for name in ("pair", "target", "draft", "precision", "runner")}
        if asked["pair"] == UNCHOSEN and not isinstance(self._first, str):
            values["pair"] = self._first.result().name
        # Lookup keeps the pair's draft model, which saves a load, unless that could not be loaded.
        if best["draft"] not in ("lookup", pair.draft) or best.get("pair_failed"):
            draft = "" if best["draft"] == "lookup" else best["draft"]
            values |= pair.model_dump(include={"runner"}, exclude_defaults=True)
            values["precision"] = precision_of(pair)
            values |= {"pair": OWN, "target": pair.target, "draft": draft}
        automatic = best["gamma"] == "auto"
        values["method"] = "lookup" if best["draft"] == "lookup" else best["method"]
        values |= {"gamma": None if automatic else best["gamma"], "auto_gamma": automatic}
        if prompt := best.get("prompt"):  # It was measured without a system prompt.
            values |= {"prompt": prompt, "system": ""}
        return [values.get(name) for name in self._fields]

    def _add_prompt(self) -> None:
        prompt = self._fields["prompt"] = gr.Textbox(
            str(self._examples[0].prompt), label="Prompt", lines=3, max_lines=3, elem_id="prompt"
        )
        buttons = gr.Dataset(
            components=[prompt],
            samples=[[example.prompt] for example in self._examples],
            sample_labels=[example.name for example in self._examples],
            elem_id="examples",
        )
        # The browser fills in the prompt, since gr.Examples needs a route that skips the queue.
        buttons.click(None, buttons, prompt, js="specdecControls.example")

    def _add_settings(self) -> None:
        automatic = self._settings.gamma == "auto"
        with gr.Column(elem_id="gamma-row"):
            self._slider("gamma", "Gamma", UNTIMED_GAMMA if automatic else None)
            self._fields["auto_gamma"] = gr.Checkbox(automatic, label="auto", elem_id="auto")
        self._fields["rival"] = rival_control(self._settings)
        with gr.Column(elem_id="rival-row"):
            self._slider("rival_gamma", "Its gamma", UNTIMED_GAMMA, setting="gamma")
            self._fields["rival_auto"] = gr.Checkbox(True, label="auto", elem_id="rival_auto")
        self._slider("temperature", "Temperature")
        self._slider("top_k", "Top-k")
        self._slider("top_p", "Top-p")
        self._slider(
            "max_new_tokens", "Length", most=self._limits.new_tokens if self._limits else None
        )
        seed = _typed(self._settings)["seed"]
        self._fields["seed"] = gr.Textbox(  # In a gr.Number, a long seed would be rounded.
            seed, label="Seed", placeholder="random", max_lines=1, elem_id="seed"
        )

    def _add_rest(self) -> None:
        settings = self._settings
        self._fields["system"] = gr.Textbox(
            "", label="System prompt", lines=2, max_lines=5, elem_id="system"
        )
        self._choice("verifier", "Verifier", _choices(Settings, "verifier"), settings.verifier)
        self._slider("min_p", "Min-p")
        self._slider("repetition_penalty", "Repetition penalty")
        self._fields["stop"] = gr.Textbox(
            _typed(settings)["stop"],
            label="Stop strings",
            placeholder=r"One a line; \n is a line break",
            lines=2,
            elem_id="stop-strings",
        )
        self._fields["chat"] = gr.Checkbox(
            settings.chat, label="Use the chat template", elem_id="chat"
        )
        self._fields["thinking"] = gr.Checkbox(
            _typed(settings)["thinking"],
            label="Let the model think first",
            info="For models such as Qwen3. Raise Length, since thoughts are long.",
            elem_id="thinking",
        )
        if not self._limits:
            others = [choice for choice in _choices(LoadOptions, "runner") if choice != "auto"]
            self._choice("runner", "Runner", [("the pair's", ""), *others], "")

    def _slider(
        self, name: str, label: str, value: Any = None, most: int | None = None, setting: str = ""
    ) -> None:
        declared = Settings.model_fields[setting or name]
        (span,) = (m for m in declared.metadata if isinstance(m, Slider))
        value = getattr(self._settings, name) if value is None else value
        low, high = min(span.low, value), most or max(span.high, value)
        slider = gr.Slider(low, high, value, step=span.step, label=label, buttons=[], elem_id=name)
        self._fields[name] = slider

    def _choice(self, name: str, label: str, choices: list[Any], value: str) -> None:
        self._fields[name] = gr.Radio(choices, value=value, label=label, elem_id=name)

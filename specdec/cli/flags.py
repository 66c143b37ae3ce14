"""Makes the flags that the commands share from the declarations in settings.py."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import SpecdecError
from ..methods import Propose
from ..settings import Batching, LoadOptions, Settings
from . import terminal
from .help import placeholder

if TYPE_CHECKING:
    from ..loading.pairs import Catalogue, Pair

AsJson = Annotated[bool, typer.Option("--json", help="Write one JSON value to stdout.")]
Host = Annotated[
    str,
    typer.Option(envvar="GRADIO_SERVER_NAME", metavar="ADDRESS", help="The address to serve on."),
]
Port = Annotated[int, typer.Option(envvar="GRADIO_SERVER_PORT", min=1, max=65535, help="The port.")]
PromptFile = Annotated[
    Path | None, typer.Option(help="JSON, CSV, TSV, or text with a prompt a line.")
]
BatchSize = Annotated[
    str, typer.Option(help=Batching.model_fields["batch_size"].description, metavar="N")
]

_MODEL_FLAGS = {
    "pair": ("NAME", "A pair of the pairs file. Left out: the first that suits this machine."),
    "target": ("MODEL", "A hub id or a folder, in place of a pair."),
    "draft": ("MODEL", "A model or a head, as a hub id or a folder; or mtp."),
    "revision": ("NAME", "The target's branch, tag or commit on the Hub."),
    "draft_revision": ("NAME", "The draft's branch, tag or commit on the Hub."),
    "tokenizer": ("MODEL", "A hub id or a folder, if not the target's."),
    "config": ("FILE", "Another pairs file."),
}
_TAKE_A_DRAFTER = "app", "generate", "chat", "bench"
_DRAFTER_HELP = "Your own method: a Python file that defines propose(tokens, gamma, tokenizer)."
_REPEATABLE = "stop", "eos_token_id"
# The types of these settings do not say what may be typed.
_PLACEHOLDERS = {"device": "DEVICE", "eos_token_id": "[N|none]", "chat_template_kwargs": "JSON"}


@dataclass(frozen=True)
class Flags:
    settings: Settings
    name: str | None
    config: Path | None
    file: "Catalogue"  # This is the pairs file as it was read.
    changes: dict[str, Any]  # These models and load options replace the pair's own.

    def offered(self) -> "Catalogue":
        """Returns the file's pairs, and the pair of --target under the target's name."""
        from ..loading.pairs import Pair

        own = {self.changes["target"]: Pair.parse(self.changes)} if "target" in self.changes else {}
        return replace(self.file, pairs=self.file.pairs | own)

    def pairs(self) -> "Catalogue":
        """Returns the file's pairs with the load options applied."""
        options = {k: v for k, v in self.changes.items() if k in LoadOptions.model_fields}
        pairs = {name: pair.changed(options) for name, pair in self.file.pairs.items()}
        return replace(self.file, pairs=pairs)

    def named(self) -> tuple["Catalogue", str | None]:
        """Returns the pairs with the flags applied, and the name given by --pair or --target."""
        catalogue = self.pairs()
        if name := self.changes.get("target"):
            pair = self.offered().get(name)
        elif name := self.name:
            pair = catalogue.get(name).changed(self.changes)
        else:
            return catalogue, None
        return catalogue.with_pair(name, pair), name

    def catalogue(self) -> tuple["Catalogue", str]:
        """Works like `named`, but falls back on this machine's default pair. It imports torch."""
        from ..loading.command_setup import configure_for_a_command
        from ..loading.default_pair import default_pair

        configure_for_a_command()
        catalogue, name = self.named()
        if name:
            return catalogue, name
        name, pair, note = default_pair(catalogue, self.changes)
        if note:
            terminal.tell(note, style="yellow")
        return catalogue.with_pair(name, pair), name

    def pair(self) -> "Pair":
        catalogue, name = self.catalogue()
        return catalogue.get(name)


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Passes a command the shared flags as its first argument, except those that it redefines."""
    name, own = command.__name__, list(inspect.signature(command).parameters.values())[1:]
    shared = [flag for flag in _parameters(name) if all(flag.name != other.name for other in own)]

    def run(**values: Any) -> None:
        arguments = {parameter.name: values.pop(parameter.name) for parameter in own}
        given = {key: value for key, value in values.items() if value not in (None, [])}
        command(_gather(name, given), **arguments)

    run.__name__, run.__doc__ = name, command.__doc__
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return run


def _gather(command: str, given: dict[str, Any]) -> Flags:
    from ..loading.pairs import REVISION_KEYS, Catalogue

    # An unset shell variable gives an empty value, which must not pass for the default.
    if empty := [name for name in (*_MODEL_FLAGS, "drafter") if given.get(name) == ""]:
        raise SpecdecError(f"{_spelt(empty[0])} is empty. Give it a value, or leave it out.")
    if "pair" in given and "target" in given:
        raise SpecdecError("Give either --pair or --target, not both.")
    for model, key in REVISION_KEYS.items():
        if key in given and not given.keys() & {model, "pair"}:
            raise SpecdecError(f"{_spelt(key)} needs --{model} or --pair, to say whose it is.")
    if given.get("eos_token_id") == ["none"]:
        given["eos_token_id"] = []
    if "drafter" in given:
        if "method" in given:
            raise SpecdecError("Give either --method or --drafter, not both.")
        given["method"] = _drafter(command, Path(given.pop("drafter")))
    settings = Settings.parse({k: given.pop(k) for k in Settings.model_fields if k in given})
    LoadOptions.parse({k: given[k] for k in LoadOptions.model_fields if k in given})
    config = Path(given.pop("config")) if "config" in given else None
    file = Catalogue.read(config)
    if name := given.pop("pair", None):
        file.get(name)
    return Flags(settings, name, config, file, given)


def _spelt(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _drafter(command: str, path: Path) -> Propose:
    from ..drafters.custom import DrafterFile

    drafter = DrafterFile(path)
    if command != "app":  # The page runs the file in the process that holds the models.
        drafter.load()
    return drafter


def _parameters(command: str) -> Iterator[inspect.Parameter]:
    for name, (metavar, text) in _MODEL_FLAGS.items():
        yield _flag(name, str, "Models", metavar, text)
    if command in _TAKE_A_DRAFTER:
        yield _flag("drafter", str, "Settings", "FILE", _DRAFTER_HELP)
    for group, declared in (("Models", LoadOptions), ("Settings", Settings)):
        for name, field in declared.model_fields.items():
            if name == "inspect":  # No command prints Steps, and a recording is always inspected.
                continue
            # Values stay text until the settings parse them, so a refusal reads as in the API.
            kind = bool if field.annotation is bool else list[str] if name in _REPEATABLE else str
            text = f"{field.description}{' May be repeated.' * (name in _REPEATABLE)}"
            if field.default not in (None, (), {}):
                text += f"  [default: {str(field.default).lower()}]"
            metavar = _PLACEHOLDERS.get(name) or placeholder(field.annotation)
            yield _flag(name, kind, group, metavar, text)


def _flag(name: str, kind: Any, group: str, metavar: str, text: str) -> inspect.Parameter:
    option = typer.Option(help=text, metavar=metavar, rich_help_panel=group, show_default=False)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )

"""Every setting, declared once. The API, the command line and the page all read them from here."""

import reprlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationError

from . import template_kwargs
from .errors import SpecdecError, Unfit, unknown_setting
from .methods import METHODS, VERIFIERS, Method, Propose

MAX_GAMMA = 16
MAX_BATCH, USUAL_BATCH = 64, 16
SEEDS = 2**64


@dataclass(frozen=True)
class Slider:
    """The part of a setting's range that the page offers."""

    low: float
    high: float
    step: float


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


def _listed(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple | set) else [value]


def _spelt_none(value: Any) -> Any:
    return None if value in ("none", "None") else value


Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Number = Annotated[float, BeforeValidator(_not_a_flag)]
TemplateKwargs = Annotated[dict[str, Any], BeforeValidator(template_kwargs.checked)]
Self = TypeVar("Self", bound="Checked")
if TYPE_CHECKING:
    MethodName = str
    VerifierName = str
else:
    MethodName, VerifierName = Literal[tuple(METHODS)], Literal[tuple(VERIFIERS)]


class Checked(BaseModel):
    """Values that are checked once and then frozen. A field's description says what it allows."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls: type[Self], values: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # A misspelt name is reported first, since it is why another name is missing.
            first = min(error.errors(), key=lambda problem: problem["loc"][0] in cls.model_fields)
        name, cause = str(first["loc"][0]), first.get("ctx", {}).get("error")
        if isinstance(cause, Unfit):
            raise SpecdecError(f"{name} {cause}")
        if name not in cls.model_fields:
            raise SpecdecError(unknown_setting(name, cls.model_fields))
        problem = f"cannot be {reprlib.repr(values[name])}" if name in values else "is missing"
        raise SpecdecError(f"{name} {problem}. {cls.model_fields[name].description}")


class Settings(Checked):
    """How one text is generated."""

    # A function is a user's own drafter. No text stands for one, so no visitor can name a file.
    method: Annotated[MethodName | Propose, PlainSerializer(lambda m: Method.of(m).name)] = Field(
        default="auto",
        description=f"One of {', '.join(METHODS)}. auto is the fastest; lookup needs no draft. "
        "Your own drafter is a function given as method, or a file given as --drafter.",
    )
    gamma: Annotated[
        Annotated[Whole, Field(ge=1, le=MAX_GAMMA)] | Literal["auto"], Slider(1, MAX_GAMMA, 1)
    ] = Field(default="auto", description=f"A draft's depth: 1 to {MAX_GAMMA}, or auto.")
    verifier: VerifierName = Field(
        default="coupled",
        description=f"One of {', '.join(VERIFIERS)}. coupled gives the baseline's very text; "
        "rejection is the papers' p/q test.",
    )
    temperature: Annotated[Number, Slider(0, 2, 0.05)] = Field(
        default=0.0, ge=0, description="0 or more; 0 is greedy."
    )
    top_k: Annotated[Whole, Slider(0, 200, 1)] = Field(
        default=0, ge=0, description="Sample among this many likeliest tokens; 0 keeps all."
    )
    top_p: Annotated[Number, Slider(0, 1, 0.01)] = Field(
        default=1.0, ge=0, le=1, description="Sample within this much probability, from 0 to 1."
    )
    min_p: Annotated[Number, Slider(0, 1, 0.01)] = Field(
        default=0.0,
        ge=0,
        le=1,
        description="Leave out tokens below this share of the likeliest's probability: 0 to 1.",
    )
    repetition_penalty: Annotated[Number, Slider(1, 2, 0.05)] = Field(
        default=1.0, gt=0, description="More than 0; above 1 it discourages repeats."
    )
    seed: Whole | None = Field(
        default=None, ge=0, lt=SEEDS, description="A whole number from 0; left out, one is drawn."
    )
    max_new_tokens: Annotated[Whole, Slider(1, 1024, 1)] = Field(
        default=128, ge=1, description="The most tokens to generate, at least 1."
    )
    stop: Annotated[
        tuple[Annotated[str, Field(min_length=1)], ...],
        BeforeValidator(lambda value: _listed(value) or ()),
    ] = Field(default=(), description="Non-empty strings; the text ends before the first one.")
    eos_token_id: Annotated[
        tuple[Annotated[Whole, Field(ge=0)], ...] | None, BeforeValidator(_listed)
    ] = Field(default=None, description="Token ids that end the text; left out, the model's own.")
    chat: bool = Field(
        default=True, description="Whether a string goes through the model's chat template."
    )
    chat_template_kwargs: TemplateKwargs = Field(
        default={},
        description="A JSON object for the chat template, with keys such as enable_thinking "
        "(false if left out) and tools.",
    )
    inspect: bool = Field(
        default=False, description="Whether each Step tells how its tokens were chosen."
    )


class Batching(Checked):
    """How several texts are generated together."""

    batch_size: Whole = Field(
        default=USUAL_BATCH,
        ge=1,
        le=MAX_BATCH,
        description=f"The most texts that share a pass: 1 to {MAX_BATCH}.",
    )


class LoadOptions(Checked):
    """How a pair of models is loaded."""

    device: str = Field(default="auto", description="auto, cpu, mps, cuda or cuda:N.")
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        default="auto", description="auto, float32, bfloat16 or float16."
    )
    runner: Literal["auto", "fused", "reference"] = Field(
        default="auto", description="fused (our kernels), reference (transformers) or auto."
    )
    quantize: Annotated[Literal["8bit", "4bit"] | None, BeforeValidator(_spelt_none)] = Field(
        default=None, description="8bit or 4bit quantises the target, which then takes less memory."
    )
    draft_quantize: Annotated[Literal["auto"] | None, BeforeValidator(_spelt_none)] = Field(
        default="auto",
        description="auto rounds the draft to int8 for the CPU kernels; none leaves it as it is.",
    )
    check_memory: bool = Field(
        default=True,
        description="True or false: whether a pair that seems not to fit is refused untried.",
    )

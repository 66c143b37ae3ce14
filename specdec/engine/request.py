"""One prompt and its settings, checked against the pair that will decode them."""

import secrets

from ..core.sampling import Sampler
from ..core.sequence import TokenSequence
from ..core.text import TextStream
from ..core.verifiers import Verifier
from ..errors import SpecdecError
from ..loading.loaded_pair import LoadedPair
from ..methods import VERIFIERS, Method, find
from ..settings import Settings
from .prompts import Prompt, encode, opens_turn, require_content, require_known, unread


class Request:
    """Refuses whatever cannot be decoded, and does no work on the models."""

    def __init__(self, pair: LoadedPair, prompt: Prompt, settings: Settings) -> None:
        self.pair = pair
        self.settings = settings
        self.given = require_content(prompt)  # It is a string, messages or ids.
        sizes = pair.target.vocab_size, pair.target.context
        kwargs = settings.chat_template_kwargs
        self.prompt = encode(prompt, pair.tokenizer, settings.chat, *sizes, kwargs)
        self.notes = unread(prompt, pair.tokenizer, settings.chat, kwargs)
        self.limit = min(settings.max_new_tokens, pair.target.context - len(self.prompt))
        if self.limit < 1:
            raise SpecdecError(_too_long(self.given, len(self.prompt), pair.target.context))
        check_ends(pair, settings)
        self.tokens = len(self.prompt) + self.limit
        self.eos, self.stops = ends(pair, settings)
        self._continued = () if opens_turn(prompt, pair.tokenizer, settings.chat) else self.prompt
        self.backend_tokenizer = getattr(pair.tokenizer, "backend_tokenizer", None)
        self.verifier: Verifier = find(VERIFIERS[settings.verifier])
        self.sampler = Sampler(
            draw_seed() if settings.seed is None else settings.seed,
            settings.temperature,
            settings.top_k,
            settings.top_p,
            settings.repetition_penalty,
            settings.min_p,
        )
        self.fixes_text = self.verifier.fixes_text(self.sampler)
        self.method = self.resolve(Method.of(settings.method, settings.gamma))

    def resolve(self, method: Method) -> Method:
        """Returns the method that would really run with this pair and verifier, or refuses it."""
        return method.resolve(bool(self.pair.draft), self.fixes_text, self.pair.takes_no_tree)

    def sequence(self, prefill_seconds: float) -> TokenSequence:
        """Returns the sequence as it stands before its first round."""
        note = None
        if self.limit < self.settings.max_new_tokens:
            note = f"The text ends here: the target reads only {self.pair.target.context:,} tokens."
        text = TextStream(self.backend_tokenizer, self.stops, self._continued, self.eos)
        sequence = TokenSequence(
            self.prompt, self.limit, self.eos, self.sampler, text, note, prefill_seconds
        )
        sequence.notes += self.notes
        return sequence


def _too_long(prompt: Prompt, tokens: int, context: int) -> str:
    size = f"has {tokens:,} tokens, but this model reads {context:,}, with its answer."
    said = (item["role"] for item in prompt if isinstance(item, dict))
    if list(said).count("user") > 1:
        return f"The conversation is full: it {size} Start another, or drop earlier messages."
    return f"The prompt {size} Shorten it or pick another pair."


def draw_seed() -> int:
    return secrets.randbelow(2**31)


def ends(pair: LoadedPair, settings: Settings) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """Returns the EOS ids and the stop strings. Asking for no EOS turns off the model's stops."""
    eos = pair.eos if settings.eos_token_id is None else settings.eos_token_id
    return eos, settings.stop or (() if settings.eos_token_id == () else pair.stops)


def check_ends(pair: LoadedPair, settings: Settings, eos_name: str = "eos_token_id") -> None:
    """Refuses stop strings without a tokenizer, and an EOS id that the target lacks."""
    if settings.stop and pair.tokenizer is None:
        raise SpecdecError("stop needs a tokenizer. Load the model with one.")
    require_known(settings.eos_token_id or (), pair.target.vocab_size, eos_name)

"""Says where a server is, and keeps its key out of everything that people read."""

import base64
import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, quote, unquote, unquote_plus, urlsplit

from ..errors import SpecdecError

KEY, BASELINE_KEY = "SPECDEC_API_KEY", "SPECDEC_BASELINE_API_KEY"
USUAL_PATIENCE = 120.0

_ROUTE = re.compile(r"(/v1(/chat/completions|/completions|/models)?)?/*$")
_SHORTEST = 8  # A shorter secret may be an ordinary word, so a model's text keeps it.
_QUOTED = 300  # At most this many characters of a server's own words are quoted.


@dataclass(frozen=True)
class Server:
    name: str  # Messages open with it, as in "The baseline server".
    root: str = field(repr=False)  # It ends in /v1, and has no login and no query.
    query: str = field(default="", repr=False)
    authorization: str = field(default="", repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    model: str | None = None  # None stands for the first model that the server lists.
    patience: float = USUAL_PATIENCE  # It may take this many seconds from one token to the next.

    @classmethod
    def parse(cls, name: str, url: str, key: str = "") -> "Server":
        """A login inside the URL takes the key's place, since both would use one header."""
        parts = _split(name, url)
        if not re.fullmatch(r"[ -~]*", key):
            raise SpecdecError(f"{name}'s key has a line break or a character outside ASCII.")
        # A server may repeat a query's value as it was sent, or decoded in either way.
        sent = [part.split("=", 1)[-1] for part in parts.query.split("&")]
        values = (way for each in sent for way in (each, unquote(each), unquote_plus(each)))
        secrets = [key, *(value for value in values if len(value) > 3)]
        authorization = key and f"Bearer {key}"
        if parts.username or parts.password:
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            login = base64.b64encode(f"{user}:{password}".encode(errors="replace")).decode()
            secrets += [password or user, login]
            authorization = f"Basic {login}"
        spelt = {way for secret in secrets for way in (secret, quote(secret, "", errors="replace"))}
        hidden = sorted(filter(None, spelt), key=len, reverse=True)
        host, path = parts.netloc.rpartition("@")[2], _ROUTE.sub("", parts.path, count=1)
        root = f"{parts.scheme}://{host}{path}/v1"
        return cls(name, root, parts.query, authorization, tuple(hidden))

    @property
    def origin(self) -> str:
        """Leaves out the path too, since some gateways put a key there."""
        parts = urlsplit(self.root)
        return f"{parts.scheme}://{parts.netloc}"

    def url(self, route: str) -> str:
        return f"{self.root}/{route}" + (self.query and f"?{self.query}")

    def hide(self, text: str, shortest: int = _SHORTEST) -> str:
        for secret in self.secrets:
            if len(secret) >= shortest:
                text = text.replace(secret, "[hidden]")
        return text

    def refusal(self, what: str, words: str = "") -> SpecdecError:
        """`words` are the server's own or a library's. They may repeat anything that was sent."""
        if path := urlsplit(self.root).path.removesuffix("/v1"):
            words = words.replace(path, "")
        said = " ".join(self.hide(words, shortest=1).split())
        said = said[:_QUOTED] + "…" * (len(said) > _QUOTED)
        return SpecdecError(f"{self.name} {what}" + (said and f" ({said})"))


def keys() -> tuple[str, str]:
    """Returns each server's key. OPENAI_API_KEY is not read, since it belongs to another host."""
    shared = os.environ.get(KEY, "")
    return shared.strip(), os.environ.get(BASELINE_KEY, shared).strip()


def _split(name: str, url: str) -> SplitResult:
    """The refusal does not repeat the URL, which may hold a key."""
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    # A login with a bare /, ? or # in it would be taken for the host.
    if not is_sound or not re.fullmatch(r"[!-~]+", url) or "@" in "".join(parts[2:]):
        raise SpecdecError(
            f"{name}'s address is not an http or https URL, such as http://localhost:8000."
        )
    return parts

"""Talks to one server. Whatever goes wrong ends in a refusal that names it and the cause."""

import asyncio
import contextlib
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import httpx
from pydantic import ValidationError

from ..errors import first_line
from ..settings import Settings
from .answer import Answer
from .chunks import Chunk
from .replies import Complaint, Message, Models
from .requests import OTHER, OWNERS, Prompt, Served, request
from .server import BASELINE_KEY, KEY, Server

Result = TypeVar("Result")

_LISTING_SECONDS = 10.0
_COUNTS_SECONDS = 10.0  # The counts that follow a finished text are awaited this long.
_MOST_BYTES, _BYTES_A_TOKEN = 2**20, 2**13
_NOT_THIS_PROTOCOL = "does not answer as an OpenAI-compatible server does. Check its address."


class Client:
    """Reaches only the server's own address: it follows no redirect, and uses no proxy."""

    def __init__(self, server: Server) -> None:
        self.server = server
        # Reading the certificates takes long, and plain HTTP has no use for them.
        is_secure = server.root.startswith("https:")
        self._tls = is_secure and ssl.create_default_context()

    async def identify(self) -> Served:
        async def listing() -> bytes:
            async with self._open("models") as reply:
                return await _body(reply)

        server, deadline = self.server, time.perf_counter() + _LISTING_SECONDS
        try:
            models = Models.model_validate_json(await _until(lambda: deadline, listing())).data
        except asyncio.TimeoutError:
            raise server.refusal(
                f"did not list its models within {_LISTING_SECONDS:g} s."
            ) from None
        except ValidationError:
            raise server.refusal(_NOT_THIS_PROTOCOL) from None
        for model in models:
            if server.model in (None, model.id):
                return Served(OWNERS.get(model.owned_by or "", OTHER), model.id)
        if not models:
            raise server.refusal("lists no model.")
        names = ", ".join(model.id for model in models)
        raise server.refusal(f"has no model {server.model}. Name one of its own.", names)

    async def ask(
        self,
        served: Served,
        prompt: Prompt,
        settings: Settings,
        arrived: Callable[[Chunk], None] = lambda _chunk: None,
    ) -> Answer:
        """Returns the whole answer. Cancelling this closes the request."""
        server, answer = self.server, Answer(self.server, settings.max_new_tokens)

        def deadline() -> float:
            """Only a chunk moves it, so that a server cannot hold on by sending pings."""
            patience = _COUNTS_SECONDS if answer.ending else server.patience
            return answer.begun + (answer.chunks[-1].clock if answer.chunks else 0) + patience

        async def read() -> None:
            async with self._open(*request(served, prompt, settings)) as reply:
                if "text/event-stream" not in reply.headers.get("content-type", ""):
                    words = _complaint(await _body(reply))
                    raise server.refusal("did not stream its answer. Check its address.", words)
                async with contextlib.aclosing(self._events(reply, answer.limit)) as events:
                    async for data, now in events:
                        if data == b"[DONE]":
                            return
                        if chunk := answer.add(self._message(data), now):
                            arrived(chunk)

        try:
            await _until(deadline, read())
        except asyncio.TimeoutError:
            if not answer.ending:
                raise server.refusal(
                    f"sent no token for {server.patience:g} s. If it is only slow or busy, raise "
                    "--server-timeout."
                ) from None
        answer.close()
        return answer

    @contextlib.asynccontextmanager
    async def _open(self, route: str, body: Any = None) -> AsyncIterator[httpx.Response]:
        server, has_replied = self.server, False
        headers = {"Accept-Encoding": "identity"}  # A compressed stream would arrive in lumps.
        headers |= {"Authorization": server.authorization} if server.authorization else {}
        method = "GET" if body is None else "POST"
        try:
            async with (
                httpx.AsyncClient(verify=self._tls, trust_env=False, timeout=None) as http,
                http.stream(method, server.url(route), json=body, headers=headers) as reply,
            ):
                has_replied = True
                await self._require_success(reply, route)
                yield reply
        except (httpx.ConnectError, httpx.InvalidURL) as error:
            cause = first_line(error) if "SSL" in str(error) else ""
            raise server.refusal("cannot be reached. Is it running there?", cause) from None
        except httpx.HTTPError:  # Its text may quote the reply, cut off in the middle of a key.
            if has_replied:
                raise server.refusal(
                    "broke off in the middle of its answer. See its log."
                ) from None
            raise server.refusal("hung up, or does not speak HTTP. Check its address.") from None

    async def _require_success(self, reply: httpx.Response, route: str) -> None:
        server, status = self.server, reply.status_code
        if status in (401, 403):  # The reply is not quoted, since some show a part of the key.
            fault = "refused the key" if server.authorization else "asks for a key"
            raise server.refusal(
                f"{fault} (status {status}). Set {KEY} before starting specdec, and {BASELINE_KEY} "
                "if the baseline's differs."
            )
        if 300 <= status < 400:
            raise server.refusal(
                f"redirects (status {status}). That is not followed, so that the key and the "
                "prompt stay there. Give the final address."
            )
        if status != 200:
            words = _complaint(await _body(reply))
            if status in (404, 405) and route == "models":
                raise server.refusal(f"has no list of models (status {status}). Check its address.")
            raise server.refusal(f"refused the request with status {status}.", words)

    async def _events(
        self, reply: httpx.Response, limit: int
    ) -> AsyncGenerator[tuple[bytes, float], None]:
        """Yields the data of each server-sent event, and the time at which it arrived."""
        rest, lines = b"", list[bytes]()
        async for piece in reply.aiter_raw():
            now = time.perf_counter()
            *whole, rest = (rest + piece).split(b"\n")
            is_endless = reply.num_bytes_downloaded > _MOST_BYTES + _BYTES_A_TOKEN * limit
            if is_endless or len(rest) > _MOST_BYTES:
                raise self.server.refusal("sent far more than an answer needs, and was cut off.")
            for line in whole:
                if line.startswith(b"data:"):
                    lines.append(line[5:].strip())
                elif not line.strip() and any(lines):
                    yield b"\n".join(lines), now
                    lines = []

    def _message(self, data: bytes) -> Message:
        try:
            message = Message.model_validate_json(data)
        except ValidationError:
            raise self.server.refusal(_NOT_THIS_PROTOCOL) from None
        if message.error:
            raise self.server.refusal("failed during its answer.", _complaint(data))
        if message.choices is None and message.tokens is None:
            raise self.server.refusal(_NOT_THIS_PROTOCOL, _complaint(data))
        return message


async def _body(reply: httpx.Response) -> bytes:
    """Returns nothing for a body that is too long to be what was asked for."""
    body = b""
    async for piece in reply.aiter_raw():
        if len(body := body + piece) > _MOST_BYTES:
            return b""
    return body


def _complaint(body: bytes) -> str:
    try:
        return Complaint.model_validate_json(body).words or ""
    except ValidationError:
        return ""


async def _until(deadline: Callable[[], float], work: Awaitable[Result]) -> Result:
    """Works like `asyncio.wait_for`, with a deadline that may move either way."""
    task = asyncio.ensure_future(work)
    try:
        while not task.done():
            if (left := deadline() - time.perf_counter()) <= 0:
                raise asyncio.TimeoutError
            await asyncio.wait([task], timeout=min(left, 1))
        return task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

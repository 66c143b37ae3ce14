"""Starts `llama-server` on loopback, talks to it, and ends it."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import httpx

from ....errors import SpecdecError, quoted

_HOST = "127.0.0.1"
_KEEPER = Path(__file__).with_name("keeper.py")
_START_SECONDS, _ANSWER_SECONDS = 600, 3600
_COMPLAINT = re.compile(r"error|fail|^\S* ?E ", re.IGNORECASE)


@contextlib.contextmanager
def serving(command: Sequence[str]) -> Iterator["Server"]:
    """Yields the server once its models are loaded. It has ended when the block is left."""
    with socket.create_server((_HOST, 0)) as free:
        port = free.getsockname()[1]
    address = "--host", _HOST, "--port", str(port)
    # These variables stand for flags, which the result would not show.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("LLAMA_ARG_", "LLAMA_API_"))}
    kept = sys.executable, "-I", "-S", str(_KEEPER), *command, *address
    with (
        tempfile.TemporaryFile("a+b") as log,
        # On the way out, Popen closes stdin and waits.
        subprocess.Popen(kept, stdin=subprocess.PIPE, stdout=log, stderr=log, env=env) as keeper,
    ):
        server = Server(keeper, port, log)
        server.await_models()
        yield server


class Server:
    def __init__(self, keeper: subprocess.Popen[bytes], port: int, log: IO[bytes]) -> None:
        self._keeper, self._port, self._log = keeper, port, log

    def await_models(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self._require_alive(0.05)
            with contextlib.suppress(httpx.HTTPError):
                if self._exchange("/health", None, 5).is_success:
                    return
        raise SpecdecError(f"llama-server was not ready after {_START_SECONDS} s.")

    def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        try:
            reply = self._exchange(path, body, _ANSWER_SECONDS)
        except httpx.HTTPError as error:
            self._require_alive(5)
            raise SpecdecError(f"llama-server did not answer. {quoted(error)}") from None
        if (status := reply.status_code) != 200:
            words = reply.text[:300]
            raise SpecdecError(f"llama-server refused {path} with status {status}: {words}")
        try:
            return reply.json()
        except ValueError:
            raise SpecdecError(f"llama-server's reply to {path} is not JSON.") from None

    def complaint(self) -> str:
        """Quotes the log's first errors, which name the cause, or else its last line."""
        self._log.seek(0)
        lines = [line.strip() for line in self._log.read().decode(errors="replace").splitlines()]
        said = [*filter(_COMPLAINT.search, lines)][:3] or [*filter(None, lines)][-1:]
        return f"It said: {' / '.join(said)[:500]}" if said else "It said nothing."

    def _require_alive(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = self._keeper.wait(seconds)
            raise SpecdecError(f"llama-server ended with status {status}. {self.complaint()}")

    def _exchange(self, path: str, body: Any, seconds: float) -> httpx.Response:
        """It goes through no proxy, and reads no certificates, which plain HTTP has no use for."""
        method, url = "GET" if body is None else "POST", f"http://{_HOST}:{self._port}{path}"
        return httpx.request(method, url, json=body, timeout=seconds, trust_env=False, verify=False)

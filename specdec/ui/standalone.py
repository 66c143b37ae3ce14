"""Turns a recording into one page that needs no server, model or network, and can serve it."""

import base64
import contextlib
import functools
import json
import posixpath
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from string import Template
from typing import Any
from urllib.parse import urlsplit

from ..files.strict_json import MAX_JSON_DEPTH, inert_json
from ..race.recording import KEY_VERSIONS, MAX_MEGABYTES, SOURCE_VERSIONS, Recording
from ..remote.recording import ServerRecording
from . import assets, ports
from .export import figure, table

_ENTRY = "replay/standalone.js"


def file_format() -> dict[str, Any]:
    """Returns what the page needs in order to check a recording, and to save a race."""
    return {
        "schema": Recording.model_json_schema(),
        "serverSchema": ServerRecording.model_json_schema(),
        "sourceVersions": SOURCE_VERSIONS,
        "keyVersions": KEY_VERSIONS,
        "megabytes": MAX_MEGABYTES,
        "depth": MAX_JSON_DEPTH,
        "figure": figure.design(),
        "table": {
            "columns": table.COLUMNS,
            "chunkColumns": table.CHUNK_COLUMNS,
            "escaped": table.ESCAPED,
        },
    }


def render(recording: Recording | None) -> str:
    """Without a recording the page is blank, and the app's Save fills it in within the browser."""
    imports = {name: _script(code.encode()) for name, code in modules(_ENTRY).items()}
    given = {"format": file_format(), "plotlyUrl": _script(assets.plotly().read_bytes())}
    return Template(assets.text("replay/standalone.html")).substitute(
        style="".join(map(assets.text, ("replay/standalone.css", *assets.STYLES))),
        stage=assets.markup(),
        modules=json.dumps({"imports": imports}),
        given=inert_json(given),
        recording=inert_json(recording and recording.model_dump()),
    )


@functools.cache
def blank() -> bytes:
    return render(None).encode()


def serve(page: str, host: str, port: int) -> None:
    """Serves the page until Ctrl-C."""
    body = page.encode()

    class Handler(BaseHTTPRequestHandler):
        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):  # A tab may be closed while it loads.
                super().handle()

        def do_GET(self) -> None:
            if urlsplit(self.path).path != "/":
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """Logs nothing, so that a presenter's terminal stays quiet."""

    with ThreadingHTTPServer((host, port), Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = ports.listen(host, port)
        print(f"* Running on http://{host}:{port}/", flush=True)
        server.serve_forever()


def modules(entry: str) -> dict[str, str]:
    """Returns the source of a module, and that of every module that it needs, by their names.

    A module in a data URL has no folder, so its imports become keys of the import map.
    """
    sources, waiting = {}, [entry]

    def key(path: re.Match[str]) -> str:
        waiting.append(posixpath.normpath(posixpath.join(posixpath.dirname(name), path[0])))
        return waiting[-1]

    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name] = re.sub(r'(?<= from ")\.[^"]+', key, assets.text(name))
    return sources


def _script(source: bytes) -> str:
    return f"data:text/javascript;charset=utf-8;base64,{base64.b64encode(source).decode()}"

"""A Hugging Face Hub on loopback that serves one folder. A repo's name says how it misbehaves."""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

_ROUTE = re.compile(
    r"/(?:api/models/)?mock/([\w-]+)(?:/(revision|tree|resolve)/([^/?]+)/?([^?]*))?"
)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if not (route := _ROUTE.match(self.path)):
            return self._send(404, b"{}")
        repo, kind, revision, name = route.groups()
        commit, files = self._at(unquote(revision or "main"))
        is_weights = name == "model.safetensors"
        self.server.asked.append(self.path)
        if repo == "unknown":
            self._send(401, b"{}", {"X-Error-Code": "RepoNotFound"})
        elif repo == "gated" and kind == "resolve":
            self._send(401, b"{}", {"X-Error-Code": "GatedRepo"})
        elif repo == "forbidden":
            self._send(403, b"{}")
        elif repo == "down":
            self._send(503, b"{}")
        elif repo == "portal":  # a guest network's login page
            self._send(200, b"<html>Welcome</html>")
        elif not commit:
            self._send(404, b"{}", {} if repo == "mirror" else {"X-Error-Code": "RevisionNotFound"})
        elif kind == "tree":  # as on some mirrors
            self._send(404, b"{}")
        elif kind != "resolve":
            siblings = [
                {"rfilename": path, "size": None if repo == "sizeless" else len(content)}
                for path, content in files.items()
            ]
            about = {"id": f"mock/{repo}", "sha": commit, "siblings": siblings}
            self._send(200, json.dumps(about).encode())
        elif name not in files:
            self._send(404, b"{}", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        elif is_weights and repo == "lost" and self.command == "GET":
            self._send(404, b"{}")
        else:
            headers = {"ETag": _digest(files[name]), "X-Repo-Commit": commit}
            self._send(200, files[name], headers, stalls=is_weights and repo == "slow")

    do_HEAD = do_GET

    def _at(self, revision):
        """The commit and the files of a branch, or of the commit itself."""
        branches = {"main": (self.server.commit, self.server.files), **self.server.branches}
        by_commit = {commit: (commit, files) for commit, files in branches.values()}
        return (branches | by_commit).get(revision, (None, None))

    def _send(self, status, body, headers=(), stalls=False):
        self.send_response(status)
        for header in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if stalls else body)
            if stalls:
                self.server.stalled.set()
                self.server.released.wait()

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            pass
        except Exception as error:
            self.server.faults.append((self.path, error))

    def log_message(self, *_):
        pass


def _digest(content):
    return hashlib.sha1(content).hexdigest()


def files_in(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@contextlib.contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.branches = files_in(folder), {}
        server.commit, server.asked, server.faults = "a" * 40, [], []
        server.stalled, server.released = threading.Event(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()
    # A client takes a fault here for a bad network, and retries in silence for many seconds.
    assert not server.faults, server.faults

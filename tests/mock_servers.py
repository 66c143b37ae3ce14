"""Stands in for vLLM and SGLang, which need a GPU, and for servers that misbehave.

The replies have the keys of vLLM 0.36's and SGLang 1.0.1's chat streams, as their source has them.
"""

import contextlib
import itertools
import json
import select
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from specdec.remote.pair import ServerPair
from specdec.remote.race import race
from specdec.settings import Settings

# Each pass gives these tokens. All but the first pass have three drafts.
PASSES = [
    ["The"],
    [" sky", " is", " blue"],
    [" by"],
    [" day", " and", " <b>red</b>", " at"],
    [" dusk"],
]
TEXT = "".join(itertools.chain(*PASSES))
KEPT = [len(tokens) - 1 for tokens in PASSES[1:]]


def delta(text, finish=None, tokens=None, key="content"):
    message = {"choices": [{"index": 0, "delta": {key: text}, "finish_reason": finish}]}
    return message if tokens is None else message | usage(tokens)


def usage(tokens):
    return {"usage": {"prompt_tokens": 9, "completion_tokens": tokens, "total_tokens": 9 + tokens}}


def stream(body, passes, extra=None):
    """Yields a chunk for each pass. `extra` is what the last message adds to the usage."""
    options, count = body.get("stream_options", {}), 0
    running = options.get("continuous_usage_stats")
    yield delta("", tokens=0 if running else None)
    for index, tokens in enumerate(passes, 1):
        count += len(tokens)
        finish = "stop" if index == len(passes) else None
        yield delta("".join(tokens), finish, count if running else None)
    if options.get("include_usage"):
        yield {"choices": [], **usage(count), **(extra or {})}
    yield "[DONE]"


def plain(body):
    return stream(body, [[token] for tokens in PASSES for token in tokens])


def vllm(body):
    counts = {"num_draft_tokens": 3 * len(KEPT), "num_accepted_draft_tokens": sum(KEPT)}
    counts |= {"per_step_drafted": [3] * len(KEPT), "per_step_accepted": KEPT}
    return stream(body, PASSES, {"metrics": {"speculative_decoding": counts}})


def sglang(body):
    *text, last, done = stream(body, PASSES)
    counts = {"spec_num_proposed_drafts": 3 * len(KEPT), "spec_num_correct_drafts": sum(KEPT)}
    details = {"choices": [], "usage": None, "sglext": {"spec_tokens_details": counts}}
    return [*text, *[details] * body.get("return_spec_tokens_details", False), last, done]


class Mock(ThreadingHTTPServer):
    """`reply(body)` gives a stream's messages, or raw bytes, or a status, headers and a body.

    In a stream, None is a silence that lasts until the client hangs up.
    """

    request_queue_size = 64

    def __init__(self, reply=plain, owner="vllm", pause=0.002):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply, self.pause = reply, pause
        self.listing = 200, {}, {"data": [{"id": "/models/big", "owned_by": owner}]}
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.heard, self.bodies, self.spells = [], [], []
        self.hung_up = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        self._send(self.server.listing)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self._send(self.server.reply(body))

    def _send(self, reply):
        self.server.heard.append((self.path, self.headers["Authorization"]))
        try:
            if isinstance(reply, bytes):
                self.wfile.write(reply)
            elif isinstance(reply, tuple):
                status, headers, body = reply
                self._head(status, headers)
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())
            else:
                self._stream(reply)
        except ConnectionError:
            self.server.hung_up.set()

    def _stream(self, messages):
        spell = [time.monotonic()] * 2  # It lasts until the last message is about to be sent.
        self.server.spells.append(spell)
        self._head(200, {"Content-Type": "text/event-stream; charset=utf-8"})
        for message in messages:
            if message is None:
                if select.select([self.connection], [], [], 60)[0]:
                    raise ConnectionError
                return
            time.sleep(self.server.pause)
            spell[1] = time.monotonic()
            if isinstance(message, dict):
                message = json.dumps(message)
            self.wfile.write(
                message if isinstance(message, bytes) else f"data: {message}\n\n".encode()
            )

    def _head(self, status, headers):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


def raced(*urls, prompt="Why?", at_once=False, patience=30, **settings):
    """Returns the events of a race between the servers at these addresses."""
    pair = ServerPair.parse(urls, patience=patience, at_once=at_once)
    return list(race(pair, prompt, Settings.parse(settings), {"prompt": str(prompt)}))


def chunks_of(events, lane="speculative"):
    (whole,) = (event for event in events if event["type"] == "lane" and event["lane"] == lane)
    return whole["steps"]


@contextlib.contextmanager
def mock_pair(reply=vllm, owner="vllm", **options):
    with Mock(reply, owner, **options) as ours, Mock(plain, owner, **options) as theirs:
        yield ours, theirs

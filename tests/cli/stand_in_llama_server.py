"""Stands in for llama-server. Its first flag is the file in which it notes what it is asked.

A plain token takes 10 ms, or 8 without flash attention, and `--pace` overrides that. The text
is the prompt's ids over again. `--fault` names a way to go wrong.
"""

import json
import os
import signal
import sys
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer

flags = dict(zip(sys.argv[2::2], sys.argv[3::2], strict=True))
fault = flags.get("--fault")
health = iter([503])


def complete(body):
    with open(sys.argv[1], "a") as notes:
        variables = [name for name in os.environ if name.startswith("LLAMA_")]
        print(json.dumps({"pid": os.getpid(), "env": variables, **flags, **body}), file=notes)
    prompt, count = body["prompt"], body["n_predict"]
    if fault == "dies" and len(prompt) == 1 and count > 2:
        os.kill(os.getpid(), signal.SIGKILL)
    pace = float(flags.get("--pace", 8 if flags.get("--flash-attn") == "off" else 10))
    timings = {"prompt_n": len(prompt) - (fault == "caches"), "prompt_ms": 20 * len(prompt)}
    timings |= {"predicted_n": count, "predicted_ms": pace * (count - 1)}
    if "--model-draft" in flags:
        timings |= {"draft_n": 4, "draft_n_accepted": 3}
    tokens = (prompt * count)[:count]
    return {} if fault == "empty" else {"tokens": tokens, "stop_type": "limit", "timings": timings}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/health":
            self.reply(next(health, 200), {})
        else:
            self.reply(200, [{"speculative": "--spec-type" in flags}])

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if fault == "refuses":
            self.reply(400, {"error": {"message": "Prompt contains invalid tokens"}})
        else:
            self.reply(200, complete(body))

    def reply(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


if fault == "unloadable":
    sys.exit("loading\nerror loading model: bad tensor\ncleaning up")
TCPServer((flags["--host"], int(flags["--port"])), Handler).serve_forever()

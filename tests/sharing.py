"""Threads that share one decoder, each with a prompt, a seed and a way of calling of its own."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from specdec import Result

WAYS = [
    {"method": "baseline"},
    {"method": "chain", "gamma": 3},
    {"method": "chain", "gamma": 2, "verifier": "rejection"},
    {"method": "tree", "gamma": 3, "top_k": 20},
    {"method": "lookup", "gamma": 4, "repetition_penalty": 1.2},
    {"method": "auto", "top_p": 0.9, "inspect": True},
    {"method": "chain", "gamma": 2, "batch_size": 2},
]


def together_and_alone(decoder, threads, new_tokens):
    """Each thread's texts, both times. Together comes first, so that they also share first uses."""

    def run(number):
        prompt, way = f"In {1960 + number} the parrot said:", WAYS[number % len(WAYS)]
        settings = way | {"temperature": 0.8, "seed": number, "max_new_tokens": new_tokens}
        if "batch_size" in way:
            results = decoder.generate_batch([prompt, "def f(x):", prompt * 2], **settings)
        else:
            results = [Result.of(decoder.stream(prompt, **settings))]
        return [(result.token_ids, result.text) for result in results]

    start, interval = threading.Barrier(threads), sys.getswitchinterval()
    sys.setswitchinterval(1e-4)  # or a tiny model's round would never be interrupted
    try:
        with ThreadPoolExecutor(threads, initializer=start.wait) as pool:
            together = list(pool.map(run, range(threads)))
    finally:
        sys.setswitchinterval(interval)
    return together, [run(number) for number in range(threads)]

"""Compares a turn's wait for its first token with that of reading the whole conversation.

python -m benchmarks.follow_up [PAIR]
"""

import sys
from collections.abc import Iterator
from time import perf_counter

from specdec import Decoder, Result, Step
from specdec.engine.request import Request
from specdec.events import quiet
from specdec.loading.loaded_pair import LoadedPair
from specdec.loading.pairs import Catalogue
from specdec.settings import Settings
from specdec.tools.prompt_files import read_prompts

HISTORY, ANSWER = 1500, 24  # tokens
QUESTIONS = "Which of those was the hardest, and why?", "Can you say that more briefly?"
GOAL = 0.1


def history(pair: LoadedPair) -> list[dict[str, str]]:
    """Fills both sides of a conversation with the shipped prompts, which takes no decoding."""
    texts = [task.prompt for task in read_prompts() if isinstance(task.prompt, str)]
    messages: list[dict[str, str]] = []
    while not messages or len(Request(pair, messages, Settings()).prompt) < HISTORY:
        for role in ("user", "assistant"):
            messages.append({"role": role, "content": texts[len(messages) % len(texts)]})
    return messages


def timed(steps: Iterator[Step], started: float) -> tuple[float, Result]:
    """Returns the wall-clock seconds to the first Step, and the whole answer."""
    first = next(steps)
    return perf_counter() - started, Result.of([first, *steps])


def main(name: str = "smollm2") -> None:
    pair = Catalogue.read().get(name).load(quiet)
    decoder = Decoder(pair)
    decoder.generate("Hello", max_new_tokens=4)  # This times the machine, for auto.
    chat = decoder.conversation(max_new_tokens=ANSWER)
    chat.messages += history(pair)
    chat.send("Thank you.")
    waits = []
    for question in QUESTIONS:
        started = perf_counter()
        wait, result = timed(chat.stream(question), started)
        waits.append(wait)
    started = perf_counter()
    whole, again = timed(decoder.stream(chat.messages[:-1], max_new_tokens=ANSWER), started)
    tokens = len(Request(pair, chat.messages[:-1], Settings()).prompt)
    print(decoder)
    print(f"Reading all {tokens:,} tokens: {whole:.2f} s to the first token")
    for wait in waits:
        print(f"A turn: {wait:.2f} s, which is {wait / whole:.3f} of that; the goal is {GOAL}")
    print(f"The same ids: {result.token_ids == again.token_ids}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Keeps a server busy with a fixed number of requests at once."""

import itertools
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ....remote.answer import Answer
from ....remote.background import together


@dataclass(frozen=True)
class Turn:
    """Is one server's spell under one load."""

    answers: list[Answer]  # These are the measured requests' answers, in the order of asking.
    tokens: float  # So many arrived during the spell, from all requests.
    seconds: float


async def keep_busy(
    ask: Callable[[int], Awaitable[Answer]], numbers: range, load: int, done: Callable[[], None]
) -> Turn:
    """Measures the requests with these numbers.

    Further requests hold the load until the last of those has ended. Without them, its final
    answers would have an emptying server, on which speculation pays more.
    """
    following = itertools.count(numbers.start)
    answers: list[Answer] = []
    measured: dict[int, Answer] = {}
    start = end = time.perf_counter()

    async def reader() -> None:
        nonlocal end
        while len(measured) < len(numbers):
            number = next(following)
            answer = await ask(number)
            answers.append(answer)
            if number in numbers:
                measured[number], end = answer, time.perf_counter()
                done()

    await together(*(reader() for _ in range(load)))
    tokens = sum(answer.tokens_by(end - answer.begun) for answer in answers)
    return Turn([measured[number] for number in numbers], tokens, end - start)

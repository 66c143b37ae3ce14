"""Runs requests in a thread of their own, so that no reader of the results delays their clocks."""

import asyncio
import queue
import threading
from collections.abc import Awaitable, Callable, Generator
from typing import Any, TypeVar

Item = TypeVar("Item")

_TICK = 0.1
_END: Any = object()


def gathered(
    work: Callable[[Callable[[Item], None]], Awaitable[None]], tick: Callable[[], None]
) -> Generator[Item, None, None]:
    """Yields what `work` passes to its argument, and raises what it raises.

    `tick` is called after each item and while none comes. If it raises, or this generator is
    closed, the work is cancelled and its requests are closed.
    """
    items: queue.SimpleQueue[Item] = queue.SimpleQueue()
    loop = asyncio.new_event_loop()
    task = asyncio.ensure_future(work(items.put), loop=loop)

    def run() -> None:
        loop.run_until_complete(_settled(task))
        items.put(_END)

    thread = threading.Thread(target=run, name="specdec-requests", daemon=True)
    thread.start()
    try:
        while True:
            try:
                item = items.get(timeout=_TICK)
            except queue.Empty:
                pass
            else:
                if item is _END:
                    return task.result()
                yield item
            tick()
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()
        if not task.cancelled():
            task.exception()  # asyncio would log a failure that nobody has looked at.


async def _settled(task: "asyncio.Future[None]") -> None:
    """httpx leaves nested generators open, and asyncio closes each in a task of its own."""
    await asyncio.wait([task])
    await asyncio.get_running_loop().shutdown_asyncgens()
    await asyncio.sleep(0)
    while others := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(others)
        await asyncio.sleep(0)


async def together(*works: Awaitable[Item]) -> list[Item]:
    """Works like `asyncio.gather`, but the first failure ends the others too."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

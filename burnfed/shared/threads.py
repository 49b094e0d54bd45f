"""Work done side by side, in order, with memory that does not grow with the number of items."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread may hold a whole photo in memory.
_USUAL_THREADS = min(8, os.cpu_count() or 1)


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], count: int = _USUAL_THREADS
) -> Iterator[Result]:
    """Like `map`, on `count` threads. An error or Ctrl-C waits only for the items already begun."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(count)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

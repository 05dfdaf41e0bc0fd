"""Work spread over the cores, for functions that release the interpreter's lock."""

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import Context
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_own = threading.local()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For many small matrix products, whose BLAS threads spin for longer than they work: tenfold on a busy machine."""
    with _libraries(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


@functools.lru_cache(1)
def _libraries(module_count: int) -> Any:
    """Searching the process takes milliseconds, and only an import can bring another BLAS."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def cores() -> int:
    """Those that this thread may use: all, or its share inside `in_threads`."""
    return getattr(_own, "cores", 0) or os.cpu_count() or 1


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], most: int = 8) -> Iterator[Result]:
    """Results in order. Only a few are worked ahead, which bounds the memory and the wait after a cancel."""
    workers = min(cores(), most, len(items) if isinstance(items, Sized) else most)
    if workers <= 1:
        # As in another thread, nobody hears the function's progress.
        yield from (Context().run(function, item) for item in items)
        return
    pool = _pool(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield _oldest(pending)
        while pending:
            yield _oldest(pending)
    finally:
        wait([future for future in pending if not future.cancel()])


def _oldest(pending: deque[Future[Result]]) -> Result:
    """It stays pending until it has ended, so that it is still waited for after Ctrl-C."""
    pending[0].exception()
    return pending.popleft().result()


def _pool(workers: int) -> ThreadPoolExecutor:
    """Kept between calls, and one for each calling thread, so that a nested call never waits for its own caller.

    A process that a user's script forks inherits the pools without their threads, and would wait for ever.
    """
    pools = vars(_own).setdefault(f"pools of {os.getpid()}", {})
    if workers not in pools:
        pools[workers] = ThreadPoolExecutor(workers, initializer=setattr, initargs=(_own, "cores", cores() // workers))
    return pools[workers]

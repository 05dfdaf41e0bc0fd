"""Independent jobs on Dask: in processes of this computer, or on a scheduler that the user names."""

import logging
import os
import queue
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from DoseReadyLib import progress
from DoseReadyLib.errors import InputError

Key = TypeVar("Key")
Result = TypeVar("Result")

LOOPBACK = "127.0.0.1"
CORES_PER_WORKER, MOST_DEFAULT_WORKERS = 4, 4
CONNECTION_TIMEOUT_S = 10
LOCAL_CONFIG: dict[str, Any] = {
    # A long kernel keeps its worker from answering, and a job that kills one worker would kill the next.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.worker.multiprocessing-method": "spawn",
    # Dask would have freed memory returned at once, which makes array code three times as slow, and allow one thread.
    "distributed.nanny.pre-spawn-environ": {},
}


@dataclass
class _Kept:
    stack: ExitStack
    wanted: tuple[str, int] | None = None
    client: Any = None


_kept: ContextVar[_Kept | None] = ContextVar("cluster", default=None)


@contextmanager
def one_cluster() -> Iterator[None]:
    """The calls of `on_cluster` inside share their workers, which take seconds to start and to load their libraries."""
    with ExitStack() as stack:
        stack.callback(_kept.reset, _kept.set(_Kept(stack.enter_context(ExitStack()))))
        yield


def on_cluster(
    jobs: Mapping[Key, Callable[[], Result]], scheduler: str = "", workers: int | None = None
) -> Generator[tuple[Key, Result | Exception], None, None]:
    """Each job's result, or what it raised, as it ends. Only one job a worker is under way, which bounds the memory."""
    if not jobs:
        return
    workers = min(workers or min(max((os.cpu_count() or 1) // CORES_PER_WORKER, 1), MOST_DEFAULT_WORKERS), len(jobs))
    waiting = list(jobs)[::-1]
    running: dict[Any, Key] = {}
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with _shared_client(scheduler, workers) as client:
        while waiting or running:
            present = len(client.nthreads())
            while waiting and len(running) < max(present, 1):
                key = waiting.pop()
                future = client.submit(_call, jobs[key], pure=False)
                running[future] = key
                future.add_done_callback(ended.put)
            done = (len(jobs) - len(waiting) - len(running)) / len(jobs)
            with progress.stage("" if present else "Waiting for a Dask worker", done, done):
                try:
                    future = ended.get(timeout=1)
                except queue.Empty:
                    continue
            yield running.pop(future), _outcome(future)
            future.release()


def _call(job: Callable[[], Result]) -> Result:
    """Dask names a task after its function, and a job's own description can hold a patient's name."""
    return job()


def _outcome(future: Any) -> Any:
    try:
        return future.result()
    except Exception as error:
        return error


def _worker_environment(workers: int) -> dict[str, Any]:
    """Each worker's share of the cores."""
    threads = max((os.cpu_count() or 1) // workers, 1)
    return {"distributed.nanny.environ": dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), threads)}


@contextmanager
def _shared_client(scheduler: str, workers: int) -> Iterator[Any]:
    if not (kept := _kept.get()):
        with _client(scheduler, workers) as client:
            yield client
        return
    if kept.wanted != (scheduler, workers):
        kept.stack.close()
        kept.client, kept.wanted = kept.stack.enter_context(_client(scheduler, workers)), (scheduler, workers)
    yield kept.client


@contextmanager
def _client(scheduler: str, workers: int) -> Iterator[Any]:
    try:
        import dask
        import distributed
    except ImportError as error:
        raise InputError('A cohort runs on Dask, which is not installed. Install the package "distributed".') from error

    with ExitStack() as stack:
        address = scheduler
        if not scheduler:
            stack.enter_context(dask.config.set(LOCAL_CONFIG | _worker_environment(workers)))
            cluster = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                host=LOOPBACK,
                dashboard_address=None,
                # Without a dashboard, the scheduler would still take the dashboard's usual port.
                scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(cluster).scheduler_address
        try:
            client = distributed.Client(address, timeout=CONNECTION_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f'No Dask scheduler answers at "{address}". Give its address as tcp://HOST:PORT, '
                "or leave out --scheduler to run on this computer."
            ) from error
        stack.callback(client.close)
        yield client

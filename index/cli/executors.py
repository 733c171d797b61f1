"""The executors behind `--jobs` and `--scheduler`."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from index.cli.errors import CommandError
from index.cli.output.streams import note

_CONNECT_SECONDS = 10
_BYTES_PER_WORKER = 2 << 30
_CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def usual_jobs() -> int:
    """One for each core, as far as the memory goes."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # There is no such file, or it says "max".
        memory = min(memory, int(_CONTAINER_MEMORY.read_text()))
    return max(1, min(os.cpu_count() or 1, memory // _BYTES_PER_WORKER))


@contextmanager
def workers_if_large() -> Iterator[Executor | None]:
    from index.write.parallel import IfLarge

    with ExitStack() as stack:
        jobs = usual_jobs()
        yield IfLarge(lambda: stack.enter_context(_processes(jobs))) if jobs > 1 else None


def workers(jobs: int, scheduler: str | None) -> AbstractContextManager[Executor | None]:
    if scheduler is not None:
        return _cluster(scheduler)
    return _processes(jobs) if jobs > 1 else nullcontext()


class _UninterruptedPool(ProcessPoolExecutor):
    """Workers with Ctrl-C blocked, since each would print a traceback. The parent ends them."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        # Workers start here, and inherit the mask. An initializer would run too late.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return super().submit(fn, *args, **kwargs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
    others = set(multiprocessing.active_children())
    pool = _UninterruptedPool(jobs, multiprocessing.get_context("spawn"))
    try:
        yield pool
    except BrokenExecutor as error:
        raise CommandError(
            "a worker died, perhaps for lack of memory. No rows have changed: try fewer --jobs"
        ) from error
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise CommandError(
            "--scheduler needs Dask: install bitstrata with the extra 'dask'"
        ) from None

    try:
        _check_reachable(address)
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CommandError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # Its tracebacks bury ours.
    with client:
        if not client.nthreads():
            note(f"waiting for a worker to join the cluster at {address}")
        try:
            yield client.get_executor(pure=False)
        except (KilledWorker, CancelledError) as error:
            raise CommandError(
                f"the cluster at {address} gave up the load, and no rows were added: {error!r}"
            ) from error


def _check_reachable(address: str) -> None:
    """Try the address first: a Dask client that fails to connect stalls the exit, noisily."""
    import asyncio

    from distributed import Security
    from distributed.comm import connect

    async def connect_once() -> None:
        options = Security().get_connection_args("client")
        await (await connect(address, timeout=_CONNECT_SECONDS, **options)).close()

    asyncio.run(connect_once())

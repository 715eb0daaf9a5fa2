"""One event loop on one thread. Engines do their I/O on it, and synchronous callers borrow it.

So the cycle is written once, as a coroutine, and every thread of a program shares one connection pool.
"""

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

T = TypeVar("T")
THREAD = "rrs-loop"
_starting = threading.Lock()


class _Pool(ThreadPoolExecutor):
    """Python shuts every pool once the main thread has returned, though the program's other threads go on."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if threading.main_thread().is_alive():
            with suppress(RuntimeError):
                return super().submit(function, *args, **kwargs)
        return abandonable(partial(function, *args, **kwargs))


def abandonable(function: Callable[[], T]) -> Future[T]:
    """Start code that may never return. A pool's thread would keep the process alive for as long as it hangs."""
    future: Future[T] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True, name="rrs-user").start()
    return future


@cache
def _start() -> tuple[asyncio.AbstractEventLoop, ThreadPoolExecutor]:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_Pool(thread_name_prefix="rrs-dspy"))
    threading.Thread(target=loop.run_forever, name=THREAD, daemon=True).start()
    atexit.register(_stop, loop, os.getpid())
    # DSPy prepares each async request on the loop's small default pool, so slow work gets a pool of their own.
    # A user's program on it may wait for more work on it, so its limit lies far above any concurrency.
    return loop, _Pool(max_workers=4096, thread_name_prefix="rrs")


def _stop(loop: asyncio.AbstractEventLoop, owner: int) -> None:
    """Unwind whatever is still running, so that no request outlives the program."""

    async def cancel() -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        if tasks:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=2)

    if os.getpid() == owner:
        asyncio.run_coroutine_threadsafe(cancel(), loop).result()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start.cache_clear)


def loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _start()[0]


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Start a coroutine on the shared loop, with the caller's context variables (DSPy's settings, MLflow's span)."""
    return asyncio.run_coroutine_threadsafe(coroutine, loop())


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine from synchronous code. An interrupt cancels it, which aborts its requests."""
    if threading.current_thread().name == THREAD:
        coroutine.close()
        raise RuntimeError("a synchronous RRS call from a callback or coroutine that RRS runs would hang: use acall")
    future = submit(coroutine)
    try:
        return future.result()
    finally:
        future.cancel()


async def hop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Await a coroutine on the shared loop, from any loop."""
    if asyncio.get_running_loop() is loop():
        return await coroutine
    return await asyncio.wrap_future(submit(coroutine))


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    """Await blocking code, which keeps the caller's context variables."""
    with _starting:
        pool = _start()[1]
    return await asyncio.get_running_loop().run_in_executor(pool, contextvars.copy_context().run, function, *args)

"""A minimal thread pool that splits a vector environment's step across CPU cores.

A step takes a fraction of a millisecond, so the overhead of `ThreadPoolExecutor` would be significant.
"""

import os
import threading
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue

import numba

MIN_ENVS_PER_THREAD = 128  # stepping fewer sub-environments takes less time than waking a thread

type RangeFunction = Callable[[int, int], None]
type Task = tuple[RangeFunction, int, int, SimpleQueue[BaseException | None]]


def run_in_threads(function: RangeFunction, count: int) -> None:
    """Call `function(start, stop)` on chunks of `range(count)` in parallel, in at most `NUMBA_NUM_THREADS` threads."""
    thread_count = min(numba.config.NUMBA_NUM_THREADS, count // MIN_ENVS_PER_THREAD)
    if thread_count < 2:
        return function(0, count)
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
    for thread_index in range(1, thread_count):
        _get_task_queue(thread_index).put(
            (function, thread_index * count // thread_count, (thread_index + 1) * count // thread_count, outcomes)
        )
    try:
        function(0, count // thread_count)
    finally:  # wait for all workers, so that none writes to the arrays after this function returns
        errors = [error for _ in range(1, thread_count) if (error := outcomes.get())]
    if errors:
        raise errors[0]
    return None


@cache
def _get_task_queue(thread_index: int) -> SimpleQueue[Task]:
    tasks: SimpleQueue[Task] = SimpleQueue()
    threading.Thread(target=_run_worker, args=(tasks,), name=f"queuegym-{thread_index}", daemon=True).start()
    return tasks


def _run_worker(tasks: SimpleQueue[Task]) -> None:
    while True:
        function, start, stop, outcomes = tasks.get()
        try:
            function(start, stop)
            outcomes.put(None)
        except BaseException as error:
            outcomes.put(error)
        del function  # drop the reference to the episode arrays


if hasattr(os, "register_at_fork"):  # a forked process does not inherit the worker threads
    os.register_at_fork(after_in_child=_get_task_queue.cache_clear)

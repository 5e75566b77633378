"""Ctrl-C for long kernels and for worker threads.

Python runs signal handlers only between bytecodes. So a long loop in a kernel calls `poll_interrupt`, which enters
the interpreter five times a second and propagates any exception that is raised there.
"""

import ctypes
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from types import TracebackType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from queuegym.jit import inlined

type PollState = tuple[int, int]  # the work since the clock was read, and the next poll's time in ns (0 if unset)

INITIAL_POLL_STATE: PollState = (0, 0)
_WORK_PER_CLOCK_READ = 2**15
_POLL_INTERVAL_NS = 200_000_000  # a poll may wait 5 ms for the GIL


@inlined
def poll_interrupt(state: PollState, work: int) -> PollState:
    """Raise a pending KeyboardInterrupt, and return the state for the loop's next call.

    `work` estimates the cost of one iteration, in array elements visited. A loop that ends within the poll
    interval never takes the GIL.
    """
    pending_work, deadline = state
    if pending_work + work < _WORK_PER_CLOCK_READ:
        return pending_work + work, deadline
    now = _read_clock()
    if now < deadline:
        return 0, deadline
    if deadline != 0:
        _enter_interpreter()
    return 0, now + _POLL_INTERVAL_NS


def _read_clock() -> int:
    return time.monotonic_ns()


def _enter_interpreter() -> None:
    """Run the pending signal handlers and raise any asynchronous exception, as every Python function call does."""


@intrinsic  # type: ignore[untyped-decorator]
def _emit_read_clock(_: Any) -> Any:
    def emit_ir(_context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        result = cgutils.alloca_once(builder, ir.IntType(64))
        prototype = ir.FunctionType(ir.IntType(32), [result.type])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, "PyTime_MonotonicRaw"), [result])
        return builder.load(result)

    return types.int64(), emit_ir


@intrinsic  # type: ignore[untyped-decorator]
def _emit_enter_interpreter(_: Any) -> Any:
    def emit_ir(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        module = python.import_module(context.insert_const_string(builder.module, __name__))
        emit_error_check(context, builder, gil, cgutils.is_null(builder, module))
        result = python.call_method(module, "_enter_interpreter")
        python.decref(module)
        emit_error_check(context, builder, gil, cgutils.is_null(builder, result))
        python.decref(result)
        python.gil_release(gil)
        return context.get_dummy_value()

    return types.none(), emit_ir


def emit_error_check(context: Any, builder: Any, gil: Any, failed: Any) -> None:
    """Emit code that, if `failed`, releases the GIL and leaves the kernel with the current Python exception."""
    with builder.if_then(failed, likely=False):
        context.get_python_api(builder).gil_release(gil)
        context.call_conv.return_exc(builder)


overload(_read_clock, jit_options={"_nrt": False}, strict=False)(lambda: lambda: _emit_read_clock())
overload(_enter_interpreter, jit_options={"_nrt": False}, strict=False)(lambda: lambda: _emit_enter_interpreter())


def call_interruptibly[Returned](function: Callable[[], Returned]) -> Returned:
    """Run a native call that releases the GIL in a new thread, so that Ctrl-C is raised without waiting for it.

    After an interrupt the call runs to its end in the background, so it must not write to shared data.
    """
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    while not future.done():
        wait([future], _POLL_INTERVAL_NS / 1e9)  # an asynchronous exception does not end a wait
    return future.result()


class InterruptibleExecutor(ThreadPoolExecutor):
    """A thread pool whose running tasks get a KeyboardInterrupt when an exception leaves its `with` block.

    Tasks that have not started are cancelled. The block exits once the worker threads have stopped.
    """

    def __init__(self, max_workers: int | None = None) -> None:
        super().__init__(max_workers)
        self._lock = threading.Lock()
        self._running_threads: set[int] = set()
        self._interrupted = False

    def submit[**Params, Returned](
        self, function: Callable[Params, Returned], /, *args: Params.args, **kwargs: Params.kwargs
    ) -> Future[Returned]:
        return super().submit(self._run_task, lambda: function(*args, **kwargs))

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self.shutdown()
        finally:  # also when Ctrl-C interrupts that wait
            self.shutdown(wait=False, cancel_futures=True)
            with self._lock:
                self._interrupted = True
                while self._running_threads:
                    _set_async_exception(self._running_threads.pop(), ctypes.py_object(KeyboardInterrupt))
            self.shutdown()

    def _run_task[Returned](self, task: Callable[[], Returned]) -> Returned:
        thread_id = threading.get_ident()
        try:
            with self._lock:
                if self._interrupted:
                    raise KeyboardInterrupt
                self._running_threads.add(thread_id)
            return task()
        finally:
            with self._lock:
                self._running_threads.discard(thread_id)
                _set_async_exception(
                    thread_id, None
                )  # one that is still pending would be raised in the pool's own code


def _set_async_exception(thread_id: int, exception: object) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), exception)

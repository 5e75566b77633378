"""The lock that makes concurrent use of one environment raise an error."""

import threading
from typing import Self


class SimulatorLock:
    """A reentrant, non-blocking lock: entering it while another thread holds it raises RuntimeError.

    A copied or unpickled lock is unlocked.
    """

    __slots__ = ("_lock", "depth")

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.depth = 0  # the holder's recursion depth; hot paths read it to skip locking when it is 0

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            raise RuntimeError(
                "This environment is in use by another thread. Create one environment per thread, "
                "or serialise the calls with a lock."
            )
        self.depth += 1

    def __exit__(self, *exception_info: object) -> None:
        self.depth -= 1
        self._lock.release()

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()

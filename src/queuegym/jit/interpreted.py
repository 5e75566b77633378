"""Kernels as plain Python, for `NUMBA_DISABLE_JIT=1`.

Compiled code reads a record's fields as attributes and widens integers to 64 bits. These proxies do the same.
`np.recarray` does neither for a field such as `size`, which is also the name of an attribute of NumPy scalars.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


def run_interpreted(function: Callable[..., Any], *args: Any) -> Any:
    """Call a kernel's Python function with Numba's conventions for arguments, arithmetic errors and results."""
    with np.errstate(all="ignore"):
        return _unwrap_value(function(*map(_wrap_value, args)))


class _RecordProxy:
    __slots__ = ("_record",)
    _record: Any

    def __init__(self, record: Any) -> None:
        object.__setattr__(self, "_record", record)

    def __getitem__(self, key: Any) -> Any:
        return _wrap_value(self._record[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._record[key] = value._record if isinstance(value, _RecordProxy) else value

    __getattr__ = __getitem__
    __setattr__ = __setitem__


class _RecordArrayProxy(_RecordProxy):
    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        return self[name] if name in self._record.dtype.names else getattr(self._record, name)

    def __len__(self) -> int:
        return len(self._record)

    def __iter__(self) -> Iterator[Any]:
        return map(_wrap_value, self._record)


def _wrap_value(value: Any) -> Any:
    if isinstance(value, np.signedinteger):
        return np.int64(value)
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, np.void):
        return _RecordProxy(value)
    if isinstance(value, np.ndarray) and value.dtype.names:
        return _RecordArrayProxy(value)
    return _map_tuple(_wrap_value, value) if isinstance(value, tuple) else value


def _unwrap_value(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return _map_tuple(_unwrap_value, value) if isinstance(value, tuple) else value


def _map_tuple(function: Callable[[Any], Any], values: tuple[Any, ...]) -> Any:
    return getattr(values, "_make", tuple)(map(function, values))

"""Static types for structured arrays. One annotated Protocol defines both a record's dtype and its type.

    class Job(Struct, Protocol):
        cpus: Int32
        owner: User  # a nested record: another Protocol
        history: Annotated[NDArray[np.float32], "f4", (2, 8)]  # a sub-array: element dtype, shape

    JOB_DTYPE = make_record_dtype(Job)
    jobs: Records[Job] = np.zeros(10, JOB_DTYPE)

Kernels access fields as attributes (`jobs[0].cpus`), which mypy checks. Python code indexes by field name
(`jobs["cpus"]`, `jobs[0]["cpus"]`). Where a NamedTuple's arrays have an extra leading axis of sub-environments,
assign the tuple to a variable of type `Any` before indexing that axis.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Protocol, Self, SupportsIndex, TypeAliasType, get_args, overload

import numpy as np
from numpy.typing import NDArray

type Bool = Annotated[bool, "?"]
type Int16 = Annotated[int, "i2"]
type Int32 = Annotated[int, "i4"]
type Int64 = Annotated[int, "i8"]
type Float32 = Annotated[float, "f4"]
type Float64 = Annotated[float, "f8"]

type _Selection = slice | NDArray[np.integer] | NDArray[np.bool_]


class Struct(Protocol):
    """The base of record types. It types Python code's access to a field by name."""

    def __getitem__(self, field: str, /) -> Any: ...
    def __setitem__(self, field: str, value: Any, /) -> None: ...


class _StructuredArray(Protocol):
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[Any, ...]: ...
    def copy(self) -> Self: ...
    def __array__(self) -> NDArray[Any]: ...
    def __len__(self) -> int: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...


class Records[Element](_StructuredArray, Protocol):
    """A 1-D structured array of `Element`. Any NumPy array is assignable to it; `np.asarray` converts it back."""

    @overload
    def __getitem__(self, index: int | np.integer, /) -> Element: ...
    @overload
    def __getitem__(self, selection: _Selection, /) -> Records[Element]: ...
    @overload
    def __getitem__(self, field: str, /) -> NDArray[Any]: ...
    def __iter__(self) -> Iterator[Element]: ...


class Records2D[Element](_StructuredArray, Protocol):
    """A 2-D structured array of `Element`."""

    @overload
    def __getitem__(self, row: int | np.integer, /) -> Records[Element]: ...
    @overload
    def __getitem__(self, index: tuple[SupportsIndex, SupportsIndex], /) -> Element: ...
    @overload
    def __getitem__(self, field: str, /) -> NDArray[Any]: ...


def make_record_dtype(record_type: type) -> np.dtype[np.void]:
    """Return the aligned structured dtype with the fields that `record_type` and its bases annotate, in order."""
    annotations = {
        name: annotation
        for base in reversed(record_type.__mro__)
        for name, annotation in getattr(base, "__annotations__", {}).items()
    }
    return np.dtype([(name, _make_field_dtype(annotation)) for name, annotation in annotations.items()], align=True)


def _make_field_dtype(annotation: Any) -> np.dtype[Any]:
    if isinstance(annotation, TypeAliasType):
        return _make_field_dtype(annotation.__value__)
    if isinstance(annotation, type) and getattr(annotation, "_is_protocol", False):
        return make_record_dtype(annotation)
    if not hasattr(annotation, "__metadata__"):
        raise TypeError(f"A record field needs a sized type such as Int64, or a Protocol, got {annotation!r}.")
    _, element, *shape = get_args(annotation)
    dtype = _make_field_dtype(element) if isinstance(element, type) else np.dtype(element)
    return np.dtype((dtype, shape[0])) if shape else dtype

"""`make_record_dtype` derives a structured dtype from an annotated Protocol."""

from typing import Annotated, Protocol

import numpy as np
import pytest
from numpy.typing import NDArray

from queuegym.batch.state import JOB_DTYPE
from queuegym.jit import Bool, Float64, Int16, Int32, Records, Struct, make_record_dtype


class Owner(Struct, Protocol):
    is_active: Bool
    usage: Float64


class Task(Struct, Protocol):
    cpus: Int16
    owner: Owner
    history: Annotated[NDArray[np.float32], "f4", (2, 3)]
    previous_owners: Annotated[Records[Owner], Owner, 2]


def test_dtype_is_aligned_and_has_nested_records_and_sub_arrays():
    owner = np.dtype([("is_active", "?"), ("usage", "f8")], align=True)
    fields = [("cpus", "i2"), ("owner", owner), ("history", "f4", (2, 3)), ("previous_owners", owner, 2)]
    assert make_record_dtype(Task) == np.dtype(fields, align=True)


def test_inherited_fields_come_first():
    class RankedOwner(Owner, Protocol):
        rank: Int32

    assert make_record_dtype(RankedOwner).names == ("is_active", "usage", "rank")


def test_field_without_a_size_raises():
    class UnsizedRecord(Protocol):
        cpus: int

    with pytest.raises(TypeError, match="sized type"):
        make_record_dtype(UnsizedRecord)


def test_job_record_is_80_bytes():
    assert JOB_DTYPE.itemsize == 80

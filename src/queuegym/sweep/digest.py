"""Content digests. The key of a stored result is the digest of all its inputs."""

import hashlib
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import queuegym
from queuegym.agents.agent_file import AgentFile


def compute_digest(*values: object) -> str:
    hasher = hashlib.sha256()
    for part in _serialize_parts(values):
        hasher.update(len(part).to_bytes(8) + part)
    return hasher.hexdigest()[:32]


def _serialize_parts(value: object) -> Iterator[bytes]:
    """Yield a canonical serialization of `value`. A pickle would also depend on cached and shared objects."""
    yield type(value).__name__.encode()
    if isinstance(value, AgentFile):  # its options may have functions
        yield from _serialize_parts((value.encode_fields(), value.weights, value.model))
    elif is_dataclass(value):
        yield from _serialize_parts({field.name: getattr(value, field.name) for field in fields(value)})
    elif isinstance(value, pd.DataFrame):
        yield from _serialize_parts([(name, column.to_numpy()) for name, column in value.items()])
    elif isinstance(value, np.ndarray):
        yield from _serialize_parts(
            (str(value.dtype), value.shape, value.tolist() if value.dtype.hasobject else value.tobytes())
        )
    elif isinstance(value, Mapping):
        yield from _serialize_parts(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, list | tuple):
        yield str(len(value)).encode()
        for item in value:
            yield from _serialize_parts(item)
    else:
        yield value if isinstance(value, bytes) else pickle.dumps(value, protocol=5)


def read_files(directory: Path) -> dict[str, bytes]:
    """Return the contents of the files under `directory` by relative path, except hidden files and bytecode."""
    paths = (path.relative_to(directory) for path in directory.rglob("*", recurse_symlinks=True) if path.is_file())
    return {
        path.as_posix(): (directory / path).read_bytes()
        for path in paths
        if not any(part.startswith(".") or part == "__pycache__" for part in path.parts)
    }


@cache
def compute_package_digest() -> str:
    """Return the digest of queuegym's code and pretrained agents. Unlike the version, it changes with every edit."""
    return compute_digest(read_files(Path(queuegym.__file__).parent))

"""Atomic file writes, and output directories that are overwritten only on request."""

import json
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from queuegym.errors import InputError

TEMPORARY_PREFIX = ".draft-"
_MAX_NAME_SUFFIX = 50  # characters of at most 4 bytes, so that a temporary name fits in 255 bytes


def create_output_directory(directory: Path, overwrite: bool) -> None:
    """Create `directory`, and check that it is writable and, unless `overwrite` is set, empty."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if not overwrite and any(not path.name.startswith(TEMPORARY_PREFIX) for path in directory.iterdir()):
            raise InputError(f"{directory} is not empty. Choose another --out, or add --overwrite.")
        with tempfile.TemporaryFile(dir=directory, prefix=TEMPORARY_PREFIX, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        cause = "A file has this name" if isinstance(error, FileExistsError) else error.strerror or error
        raise InputError(
            f"The output directory {directory} cannot be written: {cause}. Choose another --out."
        ) from None


@contextmanager
def convert_write_errors(path: Path) -> Iterator[None]:
    """Raise an `OSError` as an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from None


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a unique temporary path with the suffix of `path`, and rename it atomically to `path` on success."""
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(8)}-{path.name[-_MAX_NAME_SUFFIX:]}")
    try:
        with convert_write_errors(path):
            yield temporary_path
            temporary_path.replace(path)
    except BaseException:
        shutil.rmtree(temporary_path, ignore_errors=True)
        with suppress(OSError):
            temporary_path.unlink()
        raise


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` to `path`, prefixing an apostrophe to text that a spreadsheet would evaluate as a formula."""
    text_columns = [name for name in table if pd.api.types.is_string_dtype(table[name])]
    escaped_columns = {
        str(name): table[name].str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True) for name in text_columns
    }
    with write_atomically(path) as temporary_path:
        table.assign(**escaped_columns).to_csv(temporary_path, index=False)


def write_json(contents: object, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(contents, indent=2) + "\n", encoding="utf-8")

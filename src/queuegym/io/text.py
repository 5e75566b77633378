"""Reading plain or gzipped UTF-8 text files, with size limits."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import numpy as np

from queuegym.errors import InputError

type Line = tuple[int, str]  # the 1-based line number and the text

MIB = 2**20
MAX_BYTES = 4096 * MIB  # after decompression
MAX_LINE_BYTES = 16 * MIB  # PBS lists every core of a job on one line
MAX_LINES = 60_000_000
_BLOCK_BYTES = MIB // 4
_GZIP_MAGIC = b"\x1f\x8b"


def read_numbered_lines(path: Path, strip: str | None = None, max_line_count: int = MAX_LINES) -> Iterator[Line]:
    """Yield the line number and text of each line that is non-empty after `str.strip(strip)`."""
    _check_limits(path, max_line_count)
    with _open_decompressed(path) as stream, _decode_stream(stream) as lines:
        for line_number, line in enumerate(lines, start=1):
            if stripped := line.strip(strip):
                yield line_number, stripped


def read_text(path: Path, max_bytes: int) -> str:
    """Return the whole decompressed text of `path`, which may have at most `max_bytes` bytes."""
    return _decode_stream(io.BytesIO(b"".join(_read_blocks(path, max_bytes)))).read()


def read_first_bytes(path: Path) -> bytes:
    """Return the first decompressed block of `path`, for format detection."""
    with _open_decompressed(path) as stream:
        return stream.read(_BLOCK_BYTES)


def read_first_lines(path: Path) -> list[Line]:
    """Return the non-blank lines of `read_first_bytes`. The last line may be truncated."""
    lines = _decode_stream(io.BytesIO(_validate_text_block(path, read_first_bytes(path))))
    return [(line_number, line.rstrip("\n")) for line_number, line in enumerate(lines, start=1) if line.strip()]


def _check_limits(path: Path, max_line_count: int) -> None:
    """Check the size limits before parsing, since counting is much faster and needs constant memory."""
    line_count = line_bytes = 0
    for block in _read_blocks(path, MAX_BYTES):
        line_end = b"\n" if b"\n" in block else b"\r"
        line_end_count = int(
            np.count_nonzero(np.frombuffer(block, np.uint8) == ord(line_end))
        )  # far faster than bytes.count
        line_bytes += block.find(line_end) if line_end_count else len(block)
        if line_bytes > MAX_LINE_BYTES:
            raise InputError(
                f"{path}, line {line_count + 1}: the line is longer than the limit of {MAX_LINE_BYTES // MIB} MiB. "
                "Write one record per line."
            )
        if line_end_count:
            line_count, line_bytes = line_count + line_end_count, len(block) - 1 - block.rfind(line_end)
        if line_count > max_line_count:
            raise InputError(f"{path} has more than the limit of {max_line_count:,} lines. Split the input.")


def _read_blocks(path: Path, max_bytes: int) -> Iterator[bytes]:
    with _open_decompressed(path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            yield _validate_text_block(path, block)
            if max(stream.tell(), path.stat().st_size) > max_bytes:
                raise InputError(
                    f"{path} is larger than the limit of {max_bytes // MIB:,} MiB after decompression. Split the input."
                )


def _validate_text_block(path: Path, block: bytes) -> bytes:
    if b"\0" in block:
        raise InputError(
            f"{path} contains NUL bytes, so it is a binary file, or UTF-16. Save it as UTF-8 text, plain or gzipped."
        )
    return block


def _decode_stream(stream: IO[bytes]) -> IO[str]:
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")


@contextmanager
def _open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    try:
        if path.exists() and not path.is_file():  # it is read more than once, which a pipe does not allow
            raise InputError(f"{path} is a directory, pipe or device. Pass the path of a regular file.")
        with path.open("rb") as raw:
            # Browsers may decompress a download and keep its .gz suffix, so check the magic number.
            yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if raw.peek().startswith(_GZIP_MAGIC) else raw
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except EOFError, zlib.error, gzip.BadGzipFile:
        raise InputError(f"{path} is truncated or corrupt. Download or copy it again.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None

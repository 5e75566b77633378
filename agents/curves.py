"""The TensorBoard curves of a training run."""

import contextlib
import time
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from queuegym.io.output import convert_write_errors


class CurveWriter:
    """Buffers scalars until `open` is called, so that a run without a checkpoint does not modify `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._buffer: list[tuple[str, float, int, float]] = []
        self._writer: SummaryWriter | None = None

    def add_scalar(self, tag: str, value: float, step: int) -> None:
        if self._writer is None:
            self._buffer.append((tag, value, step, time.time()))
        else:
            self._writer.add_scalar(tag, value, step)

    def open(self) -> None:
        with convert_write_errors(self._directory):
            self._writer = SummaryWriter(str(self._directory))
        for record in self._buffer:
            self._writer.add_scalar(*record)
        self._buffer.clear()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


def delete_curves(tensorboard_directory: Path) -> None:
    """Delete the event files in the subdirectories of `tensorboard_directory`, and no other files."""
    for path in list(tensorboard_directory.glob("*/events.out.tfevents.*")):
        with convert_write_errors(path):
            path.unlink()
        with contextlib.suppress(OSError):  # the directory has other files
            path.parent.rmdir()

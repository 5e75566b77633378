"""Function calls in a subprocess. Dask workers are daemonic, so they cannot start `multiprocessing` children."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_OUTPUT_TAIL_LENGTH = 4000  # characters


class CrashError(RuntimeError):
    """The subprocess exited without returning a result."""


def call_in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return `function(*arguments)`, computed in a subprocess and a temporary working directory.

    The subprocess exits if its parent does. Raise CrashError if it exits without a result.
    """
    with TemporaryDirectory(prefix="queuegym-") as name:
        directory = Path(name)
        (directory / "call").write_bytes(pickle.dumps((function, arguments)))
        command = [sys.executable, "-P", "-X", "faulthandler", "-m", __name__, name]
        with (
            (directory / "output").open("wb") as output,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output) as process,
        ):
            status = process.wait()
        if status == 0 and (directory / "result").exists():
            return pickle.loads((directory / "result").read_bytes())
        error = CrashError(f"The subprocess exited with {f'signal {-status}' if status < 0 else f'status {status}'}.")
        error.add_note((directory / "output").read_text(errors="replace")[-_OUTPUT_TAIL_LENGTH:])
        raise error


def _run_child(directory: Path) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    function, arguments = pickle.loads((directory / "call").read_bytes())
    (directory / "work").mkdir()
    os.chdir(directory / "work")
    (directory / "result").write_bytes(pickle.dumps(function(*arguments)))


def _exit_with_parent() -> None:
    os.read(0, 1)  # the parent never writes, so this blocks until the parent closes the pipe
    os._exit(1)


if __name__ == "__main__":
    _run_child(Path(sys.argv[1]))

"""In-process execution of the `queuegym` command."""

import io
import logging
import sys
import threading
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest

from queuegym.scripts.console import run_cli
from queuegym.scripts.main import COMMANDS


class CommandResult(NamedTuple):
    returncode: int
    stdout: str
    stderr: str


def invoke_command(*arguments, commands=COMMANDS):
    """Run the CLI with `arguments` in this process, and restore the global logging state that it changes."""
    stdout, stderr, logger = io.StringIO(), io.StringIO(), logging.getLogger("queuegym")
    original_level = logger.level
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(stdout), redirect_stderr(stderr):
        patch.setattr(sys, "argv", ["queuegym", *map(str, arguments)])
        patch.setattr(threading, "excepthook", threading.excepthook)
        patch.setattr(logging, "lastResort", logging.lastResort)
        for name in ("queuegym", "py.warnings"):
            patch.setattr(logging.getLogger(name), "handlers", [])
        try:
            with pytest.raises(SystemExit) as exit_info:
                run_cli(*commands)
        finally:
            logging.captureWarnings(False)
            logger.setLevel(original_level)
    return CommandResult(exit_info.value.code or 0, stdout.getvalue(), stderr.getvalue())

"""Console output and error handling for all commands."""

import errno
import io
import logging
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from queuegym.errors import InputError
from queuegym.io.formatting import escape_control_characters
from queuegym.scripts.text_table import TextTable

if TYPE_CHECKING:
    import pandas as pd

EXIT_INTERNAL_ERROR, EXIT_INVALID_INPUT, EXIT_INTERRUPTED = 1, 2, 130


class EscapingConsole(Console):
    """A console that prints markup and control characters literally, because names and paths are user-supplied."""

    def __init__(self, **options: Any) -> None:
        super().__init__(markup=False, emoji=False, highlight=False, **options)

    def render_str(self, text: str, **options: Any) -> Text:
        """Escape strings before layout, so that line wrapping counts the escapes' width."""
        return super().render_str(escape_control_characters(text, keep="\n\t"), **options)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        """Escape the text of all other renderables. Rich's own styles and cursor movements are not in that text."""
        for segment in super().render(renderable, options):
            yield segment if segment.control else Segment(escape_control_characters(segment.text, "\n"), segment.style)


# Piped output is never wrapped, so each table row and each note is one line.
stdout = EscapingConsole() if sys.stdout.isatty() else EscapingConsole(width=1_000_000)
stderr = EscapingConsole(stderr=True, soft_wrap=True)


def make_frame_table(frame: pd.DataFrame) -> TextTable:
    """Return `frame` as a table, with about four significant digits and empty cells for missing values."""

    def format_cell(value: Any) -> str:
        if value is None or value != value:
            return ""
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
        return f"{value:,}" if type(value) is int else str(value)

    table = TextTable(str(frame.index.name or ""), *map(str, frame.columns))
    for label, *values in frame.itertuples():
        table.add_row(str(label), *map(format_cell, values))
    return table


@contextmanager
def show_progress(description: str) -> Iterator[Callable[..., None]]:
    """Show a progress bar on stderr, and yield a function that takes the keywords of Rich's `Progress.update`."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=stderr, redirect_stdout=False) as progress:
        task = progress.add_task(escape_control_characters(description), total=None)

        def update_task(description: str | None = None, **fields: Any) -> None:
            progress.update(task, description=description and escape_control_characters(description), **fields)

        yield update_task


def run_cli(*commands: Callable[..., Any], description: str | None = None) -> None:
    """Run `commands` as a CLI. An InputError or OSError prints one message and exits with status 2."""
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        no_args_is_help=True,
        help=description,
        rich_markup_mode=None,  # Rich's formatter would add a third to the run time of --help
    )
    for command in commands:
        app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)
    logging.getLogger("queuegym").setLevel(logging.INFO)
    logging.captureWarnings(True)
    for logger_name in ("queuegym", "py.warnings"):
        logging.getLogger(logger_name).addHandler(_LOG_HANDLER)
    logging.lastResort = _ConsoleHandler(logging.WARNING)  # for libraries that have no handler
    # TensorBoard's writer thread re-raises a disk-full error in the main thread, which prints it.
    threading.excepthook = lambda args: _is_full_disk(args.exc_value) or threading.__excepthook__(args)
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:  # a usage error, which quotes the arguments
        message = io.StringIO()
        error.show(message)  # type: ignore[attr-defined]
        stderr.print(message.getvalue(), end="")
        sys.exit(error.exit_code)
    except InputError as error:
        stderr.print(f"Error: {error}")
        sys.exit(EXIT_INVALID_INPUT)
    except OSError as error:  # raised by a library that writes files, such as TensorBoard or Numba
        stderr.print(f"Error: {_describe_os_error(error)}")
        sys.exit(EXIT_INVALID_INPUT)
    except Exception:  # the exception's message may contain user-supplied text
        stderr.print(traceback.format_exc(), end="")
        sys.exit(EXIT_INTERNAL_ERROR)


def _describe_os_error(error: OSError) -> str:
    if _is_full_disk(error):
        return f"The disk is full ({error.strerror}). Free some space, or choose another --out."
    cause = (error.strerror or str(error) or type(error).__name__).rstrip(".")
    if error.filename is None:
        return f"{cause}."
    return f"Cannot access {error.filename}: {cause}. Check the path and its permissions."


def _is_full_disk(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(self.format(record).rstrip("\n"))


_LOG_HANDLER = _ConsoleHandler()

"""Tests of command output: units, table layout, escaping and errors."""

import errno
import io
import logging
import re
import sys
import warnings
from dataclasses import replace

import pandas as pd
import pytest
from cli_runner import invoke_command
from rich.text import Text

import queuegym
from queuegym.baselines.dap.synthetic_patterns import generate_pattern_workload
from queuegym.evaluation.problems import get_problem_spec
from queuegym.io.formatting import escape_control_characters, format_column
from queuegym.scripts import benchmark, console, options, sweep
from queuegym.scripts.tables import print_comparison
from queuegym.scripts.text_table import TextTable

from helpers import make_random_workload

CONTROL_TEXT = "a\x1b]0;title\x07\x1b[2J\x9b2J\r\x08\u202e\u2066b"
ESCAPED_TEXT = r"a\x1b]0;title\x07\x1b[2J\x9b2J\r\x08\u202e\u2066b"
LONG_NAMES = ["random:work_conserving=yes:starvation_limit=24h", "/home/someone/my runs/2027-01-08/" + "x" * 40]


def render_table(table, width):
    output = io.StringIO()
    console.EscapingConsole(file=output, width=width).print(table)
    return output.getvalue()


@pytest.mark.parametrize(
    ("values", "style", "expected"),
    [
        ([1800, 9000, 360_000], "duration", ["0.50 h", "2.50 h", "100.00 h"]),
        ([0, 1, 80], "duration", ["0 s", "1 s", "80 s"]),
        ([0.5, 20], "duration", ["0.50 s", "20.00 s"]),
        ([1, 0, 36_000, 36_000], "duration", ["<0.001 h", "0.000 h", "10.000 h", "10.000 h"]),
        ([0, float("nan")], "duration", ["0 s", ""]),
        ([], "duration", []),
        ([3_799_444.4, 21_000_000], ",.7g", ["3,799,444", "21,000,000"]),
        ([1.5, 12.25], ",.7g", ["1.50", "12.25"]),
        ([0.5], ".0%", ["50%"]),
    ],
)
def test_format_column_uses_one_unit_and_precision(values, style, expected):
    assert format_column(values, style) == expected


def test_benchmark_and_sweep_columns_have_one_unit(capsys):
    waits = [90, 9000, 9e6]
    metrics = pd.DataFrame({"bounded_slowdown": 1.0, "mean_wait": waits, "max_wait": waits, "utilization": 0.5})
    metrics = metrics.assign(vs_best_heuristic=1.0, starves=False, partly_clairvoyant=False)
    expected = ["0.025 h", "2.500 h", "2,500.000 h"]
    assert benchmark._format_scores(metrics, get_problem_spec("cluster"))["Mean wait"].tolist() == expected
    summary = metrics.add_suffix("_mean").assign(log="log", split="all", agent=list("abc"), load=1, seed_count=1)
    sweep._print_summary(summary, get_problem_spec("cluster"))
    assert re.findall(r"[\d,.]+ h", capsys.readouterr().out)[::2] == expected


@pytest.mark.parametrize("width", [40, 60, 80, 100, 200])
@pytest.mark.parametrize("repeat_count", [1, 3])
def test_table_does_not_split_names_or_numbers(width, repeat_count):
    names = ["easy", "site (as logged)", *(name for name in LONG_NAMES if len(name) <= width)]
    table = TextTable("Agent", *["Bounded slowdown", "Longest wait", "vs easy (95%)"] * repeat_count)
    numbers = ["12,345.6", "1,234.5 h", "0.92 (0.84-0.99)"]
    for name in names:
        table.add_row(name, *numbers * repeat_count)
    text = render_table(table, width)
    assert max(map(len, text.splitlines())) <= width
    assert all(f"\n{name}" in text for name in names)
    assert [text.count(number) for number in numbers] == [len(names) * repeat_count] * 3


def test_table_aligns_wide_characters_and_wraps_prose():
    table = TextTable("User", "Note", "Jobs", prose_column_count=1)
    table.add_row("山田", "one two three four five six", "7")
    table.add_row("bob", "", "1,000")
    assert render_table(table, 30).splitlines() == [
        "User  Note                Jobs",
        "─" * 30,
        "山田  one two three          7",
        "      four five six",
        "bob                      1,000",
    ]


def test_comparison_fits_80_columns(monkeypatch, capsys):
    monkeypatch.setattr(console, "stdout", console.EscapingConsole(width=80))
    comparison = queuegym.compare(make_random_workload(0, unit=600), dict.fromkeys(["easy-sjbf", *LONG_NAMES], "fcfs"))
    print_comparison(comparison)
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 80
    assert all(f"\n{name}" in text for name in comparison.results)


def test_escaping_keeps_ordinary_text_and_covers_undecodable_file_names():
    ordinary_text = "Åsa 山田 می\u200cخواهم C:\\logs [red]"  # noqa: RUF001
    assert escape_control_characters(ordinary_text) == ordinary_text
    assert escape_control_characters("a\nb\udc9b") == r"a\nb\udc9b"


def test_terminal_console_escapes_text_but_keeps_its_own_styles(monkeypatch):
    output = io.StringIO()
    terminal = console.EscapingConsole(file=output, force_terminal=True, width=120, _environ={"TERM": "xterm"})
    monkeypatch.setattr(console, "stderr", terminal)
    terminal.print(CONTROL_TEXT, style="bold")
    assert output.getvalue() == f"\x1b[1m{ESCAPED_TEXT}\x1b[0m\n"
    terminal.print(Text("\x1b]0;text"))
    assert output.getvalue().endswith("\\x1b]0;text\n")
    with console.show_progress("a\x1b]0;title\x9b\u202e"):
        pass
    assert r"a\x1b]0;title\x9b\u202e" in output.getvalue()
    assert not re.search("\x1b]|\x9b|\u202e", output.getvalue())


def print_table():
    table = TextTable(CONTROL_TEXT, CONTROL_TEXT)
    table.add_row(CONTROL_TEXT, CONTROL_TEXT)
    console.stdout.print(table)


def log_record():
    logging.getLogger("queuegym").info("%s", CONTROL_TEXT)


def emit_warning():
    warnings.warn(CONTROL_TEXT, stacklevel=1)


def raise_input_error():
    raise queuegym.InputError(CONTROL_TEXT)


def raise_os_error():
    raise PermissionError(errno.EACCES, "Permission denied", CONTROL_TEXT)


def raise_value_error():
    raise ValueError(CONTROL_TEXT)


@pytest.mark.filterwarnings("always::UserWarning")
@pytest.mark.parametrize(
    ("command", "expected_status"),
    [
        (print_table, 0),
        (log_record, 0),
        (emit_warning, 0),
        (raise_input_error, 2),
        (raise_os_error, 2),
        (raise_value_error, 1),
    ],
)
def test_every_kind_of_output_is_escaped(command, expected_status):
    status, stdout, stderr = invoke_command(commands=[command])
    assert status == expected_status
    assert ESCAPED_TEXT in stdout + stderr
    assert (stdout + stderr).replace("\n", "").isprintable()


@pytest.mark.parametrize("arguments", [["inspect"], ["compare", "--agents", "easy"], ["inspect", "extra"]])
def test_commands_escape_file_names(tmp_path, arguments):
    path = tmp_path / f"{CONTROL_TEXT}.swf"
    path.write_text("; MaxProcs: 4\n1 0 -1 50 3 -1 -1 3 100 -1 1 1 -1 -1 -1 -1 -1 -1\n")
    status, stdout, stderr = invoke_command(*arguments, path)
    assert status == (2 if "extra" in arguments else 0), stderr
    assert r"\u202e\u2066b" in stdout + stderr
    assert (stdout + stderr).replace("\n", "").isprintable()


def test_os_error_prints_one_message():
    def write_file():
        raise OSError(errno.EROFS, "Read-only file system", "/results/a.csv")

    expected = "Error: Cannot access /results/a.csv: Read-only file system. Check the path and its permissions.\n"
    assert invoke_command(commands=[write_file]) == (2, "", expected)


@pytest.mark.parametrize("command", ["compare", "forecast", "reproduce", "sweep", "train"])
@pytest.mark.parametrize("cause", ["below a file", "read-only"])
def test_unwritable_output_directory_is_reported_before_computation_starts(monkeypatch, tmp_path, command, cause):
    if cause == "read-only" and sys.platform != "linux":
        pytest.skip("needs /proc, in which not even root can create files")
    if command == "sweep":
        pytest.importorskip("distributed")
    # `train` shows its progress bar before it validates its arguments.
    first_step = "agents.training.TrainingRun" if command == "train" else "scripts.console.show_progress"
    monkeypatch.setattr(f"queuegym.{first_step}", lambda *_, **__: pytest.fail("the computation started"))
    log, plan = tmp_path / "log.csv", tmp_path / "plan.toml"
    make_random_workload(0, job_count=300).jobs[["submit", "run", "request", "cpus"]].to_csv(log, index=False)
    plan.write_text('logs = [{ path = "log.csv", cpus = 8 }]\nagents = ["easy"]\n')
    arguments = {"reproduce": ["timeline-500"], "sweep": [plan]}.get(command, [log, "--cpus", 8])
    output_directory = log / "out" if cause == "below a file" else "/proc"
    status, stdout, stderr = invoke_command(command, *arguments, "--out", output_directory, "--overwrite")
    assert (status, stdout, stderr.count("Error:")) == (2, "", 1)
    assert str(output_directory) in stderr


def test_forecast_prints_and_saves_user_names(monkeypatch, tmp_path):
    workload = generate_pattern_workload(120, 600)[0]
    user_names = [f"user-{index}\x1b" for index in range(workload.jobs["user"].max() + 1)]
    workload = replace(workload, names={"user": user_names})
    monkeypatch.setattr(options, "load_problem", lambda *_, **__: (get_problem_spec("cluster"), workload))
    status, stdout, stderr = invoke_command("forecast", "--no-online", "--out", tmp_path)
    assert status == 0, stderr
    patterns = pd.read_csv(tmp_path / "patterns.csv")
    assert patterns["user_name"].tolist() == [user_names[user] for user in patterns["user"]]
    rows = re.findall(r"^user-(\d+)\\x1b +\d+ +[\d,.]+ (\w+) ", stdout, re.MULTILINE)
    assert [int(user) for user, _ in rows] == patterns["user"][:10].tolist()
    assert len({unit for _, unit in rows}) == 1

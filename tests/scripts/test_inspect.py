"""Tests of the output of `queuegym inspect`."""

import json

import pytest

from queuegym import InputError, load_workload
from queuegym.scripts.inspection import inspect
from queuegym.units import HOUR

HEADER = "JobID|JobName|Submit|Elapsed|Timelimit|AllocCPUS|ReqMem"
EARLY_ROW = "1|a|2023-06-01T00:00:00|01:00:00|01:00:00|1|1G"
ROWS = [f"{hour + 2}|a|2024-03-01T{hour:02}:00:00|01:00:00|01:00:00|1|1G" for hour in range(21)]
STEP_ROW = "22.batch|batch|2024-03-01T20:00:00|01:00:00||1|"


@pytest.fixture
def log_path(tmp_path):
    (tmp_path / "jobs.txt").write_text("\n".join([HEADER, EARLY_ROW, *ROWS, STEP_ROW]) + "\n")
    return tmp_path / "jobs.txt"


def test_json_describes_the_main_period_and_counts_job_steps_separately(log_path, capsys):
    inspect(log_path, cpus=2, as_json=True)
    statistics = json.loads(capsys.readouterr().out)
    assert (statistics["span"], statistics["load"], statistics["outlier_jobs"]) == (20 * HOUR, 21 / 40, 1)
    assert (statistics["rows"], statistics["jobs"], statistics["dropped"]) == (22, 22, {})
    assert list(statistics["non_job_records"].values()) == [1]
    assert statistics["ignored_columns"] == ["JobName", "ReqMem"]
    assert statistics["timezone"] is None


def test_text_reports_ignored_columns_and_missing_timezone(log_path, capsys):
    inspect(log_path, cpus=2)
    output = capsys.readouterr()
    assert "Columns ignored: JobName, ReqMem" in output.err
    assert "resource columns were ignored: ReqMem." in output.out
    assert "no time zone" in output.out
    assert "dropped" not in output.out


def test_load_options_are_applied(log_path, capsys):
    inspect(
        log_path,
        cpus=2,
        requests="exact",
        since="2024-03-01",
        until="2024-03-01T10:00",
        timezone="+05:30",
        as_json=True,
    )
    statistics = json.loads(capsys.readouterr().out)
    assert (statistics["jobs"], statistics["partly_clairvoyant"]) == (10, True)
    assert "+05:30" in statistics["timezone"]
    with pytest.raises(InputError, match=r"--since does not apply to .*the built-in workload"):
        inspect(since="1d")


def test_week_offset_uses_local_time_with_half_hour_utc_offset(log_path):
    local_log, utc_log = (load_workload(log_path, 2, timezone=zone) for zone in ("+05:30", "UTC"))
    assert (local_log.jobs["submit"] + local_log.week_offset).tolist() == (
        utc_log.jobs["submit"] + utc_log.week_offset
    ).tolist()
    assert (utc_log.jobs["submit"] - local_log.jobs["submit"]).eq(5.5 * HOUR).all()

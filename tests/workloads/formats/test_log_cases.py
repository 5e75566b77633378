"""Regression tests on the files in tests/data/cases and on similar inputs."""

import json
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from queuegym import InputError, load_workload
from queuegym.workloads.timezones import normalize_timezone

CASES = Path(__file__).parents[2] / "data" / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())
SUBMIT = "2025-03-03T08:00:00"


@pytest.fixture
def load_lines(tmp_path):
    def load(*lines, **options):
        (tmp_path / "log").write_text("\n".join(lines), encoding="utf-8")
        return load_workload(tmp_path / "log", 4096, **options)

    return load


def get_values(log, *names):
    return log.jobs[list(names)].to_numpy().tolist()


@pytest.mark.parametrize("name", EXPECTED)
def test_case_gives_the_expected_jobs(name):
    log = load_workload(CASES / name, EXPECTED[name]["cpus"])
    jobs = [
        [job.run, job.cpus, None if job.request_guessed else job.request, job.wait] for job in log.jobs.itertuples()
    ]
    assert jobs == EXPECTED[name]["jobs"]
    assert log.summary.dropped == ({"its profile has no fixed run time": 1} if name == "batsim-ptask.json" else {})


def test_job_enters_the_queue_when_eligible():
    log = load_workload(CASES / "sacct-eligible.txt", 8)
    assert (log.span, get_values(log, "wait")) == (36_000, [[0], [0]])
    assert log.summary.changed == {"enters the queue at its eligible time": 1}
    assert get_values(load_workload(CASES / "sacct-eligible.txt", 8, columns="eligible="), "wait") == [[0], [36_000]]


def test_invalid_eligible_time_is_ignored(load_lines):
    rows = [f"100|{eligible}|150|10|1" for eligible in ("Unknown", 0, 90, 151, 120)]
    log = load_lines("Submit|Eligible|Start|ElapsedRaw|NCPUS", *rows)
    assert get_values(log, "submit", "wait") == [[100, 50]] * 4 + [[120, 30]]


def test_one_of_several_clusters_must_be_selected():
    path = CASES / "sacct-two-clusters.txt"
    with pytest.raises(InputError, match=r"2 clusters: 'a', 'b'\. Select one with --cluster NAME"):
        load_workload(path, 64)
    for source in (path, pd.read_csv(path, sep="|")):
        log = load_workload(source, 64, cluster="A")
        assert (get_values(log, "job_id"), log.summary.dropped) == ([[1], [2]], {"on another cluster": 1})
        assert log.summary.ignored_resource_columns == ("AllocTRES",)
    assert len(load_workload(path, 64, columns="cluster=")) == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sacct-two-clusters.txt", "no cluster 'c'. Its clusters are: 'a', 'b'"),
        ("sacct-eligible.txt", "no Cluster column"),
        ("swf-parts.swf", "names no clusters"),
    ],
)
def test_unknown_cluster_raises(name, message):
    with pytest.raises(InputError, match=message):
        load_workload(CASES / name, 64, cluster="c")


def test_ignored_columns_are_named_in_every_format(load_lines):
    table = load_lines("submit,run,cpus,gpus_req,ReqMem,MaxRSS,NodeList,node_hour,", "0,5,1,1,1G,1G,n1,1,").summary
    assert table.ignored_columns == ("gpus_req", "ReqMem", "MaxRSS", "NodeList", "node_hour")
    assert table.ignored_resource_columns == ("gpus_req", "ReqMem")
    record = (CASES / "pbs-suspended.log").read_text().splitlines()[0]
    pbs = load_lines(f"{record} Resource_List.ngpus=2").summary
    assert pbs.ignored_columns == ("jobname", "qtime", "Exit_status", "Resource_List.ngpus")
    assert pbs.ignored_resource_columns == ("Resource_List.ngpus",)
    swf = load_lines("1 0 0 45 2 -1 -1 2 100 4096 1 1 1 7 1 -1 -1 -1").summary
    assert (swf.ignored_columns, swf.ignored_resource_columns) == (
        ("requested memory", "executable"),
        ("requested memory",),
    )
    jobs = [{"id": 1, "subtime": 0, "res": 1, "profile": "a", "gpus": 2}]
    batsim = load_lines(json.dumps({"jobs": jobs, "profiles": {"a": {"type": "delay", "delay": 5}}})).summary
    assert batsim.ignored_columns == batsim.ignored_resource_columns == ("gpus",)


def test_named_timezone_restores_lost_offsets():
    log_with_offsets, log_without_offsets = (
        load_workload(CASES / f"sacct-offset-{name}.txt", 64) for name in ("kept", "lost")
    )
    assert (log_with_offsets.summary.has_timezone, log_without_offsets.summary.has_timezone) == (True, False)
    for name in ("kept", "lost"):
        log_with_timezone = load_workload(CASES / f"sacct-offset-{name}.txt", 64, timezone="europe/berlin")
        assert (log_with_timezone.timezone, log_with_timezone.summary.has_timezone) == ("Europe/Berlin", True)
        pd.testing.assert_frame_equal(log_with_timezone.jobs, log_with_offsets.jobs)


def test_local_times_follow_daylight_saving_time(load_lines):
    log = load_lines(
        "Submit|Start|End|NCPUS",
        "2024-03-31T01:59:00|2024-03-31T03:01:00|2024-03-31T03:02:00|1",
        "2024-10-27T02:50:00|2024-10-27T02:10:00|2024-10-27T02:20:00|1",
        timezone="Europe/Oslo",
    )
    assert get_values(log, "submit", "wait", "run") == [[1_711_846_740, 120, 60], [1_729_990_200, 1200, 600]]
    assert log.summary.changed["has a local time that is ambiguous at the end of daylight saving time"] == 1


@pytest.mark.parametrize("name", ["Europe/Berlin", "America/Chicago", "Australia/Adelaide", "America/St_Johns"])
@pytest.mark.parametrize("log_format", ["sacct", "pbs"])
def test_offsets_keep_daylight_saving_time(load_lines, name, log_format):
    dates = [datetime.fromtimestamp(1_704_067_200 + day * 86_400, ZoneInfo(name)) for day in range(0, 366, 3)]
    if log_format == "sacct":
        lines = ["Submit|ElapsedRaw|NCPUS", *(f"{date:%Y-%m-%dT%H:%M:%S%z}|5|1" for date in dates)]
    else:
        lines = [
            f"{date:%m/%d/%Y %H:%M:%S};E;1.head;ctime=1 start=2 end={date.timestamp():.0f} Resource_List.ncpus=1"
            for date in dates
        ]
    zone = ZoneInfo(load_lines(*lines).timezone)
    assert [date.astimezone(zone).utcoffset() for date in dates] == [date.utcoffset() for date in dates]


def test_half_hour_offsets_are_kept(load_lines):
    assert load_workload(CASES / "pbs-half-hour-zone.log", 64).timezone == "+05:30"
    assert load_lines("submit,run,cpus", f"{SUBMIT}-03:30,5,1").timezone == "-03:30"
    assert load_lines("; TimeZone: 20700", "1 0 0 45 2 -1 -1 2 100 -1 1 1 1 -1 1 -1 -1 -1").timezone == "+05:45"
    table = pd.DataFrame({"submit": pd.to_datetime([f"{SUBMIT}+05:30"]), "run": 5, "cpus": 1})
    assert load_workload(table, 1).timezone == "+05:30"


def test_timezone_names_are_normalized():
    names = {"utc": "UTC", "UTC+2": "Etc/GMT-2", "+0530": "+05:30", " asia/tokyo": "Asia/Tokyo", "-00:00": "UTC"}
    assert {name: normalize_timezone(name) for name in names} == names
    with pytest.raises(InputError, match="Did you mean 'Europe/Berlin'"):
        normalize_timezone("Berlin")


def test_resized_job_is_counted():
    log = load_workload(CASES / "sacct-resized.txt", 64)
    assert get_values(log, "run", "cpus") == [[1000, 64], [2000, 32]]
    assert log.summary.changed == {"resized, and continued as a separate job": 1}


def test_one_column_can_map_to_two_fields():
    log = load_workload(CASES / "one-column-two-fields.csv", 1024, columns="request=run_time")
    assert get_values(log, "run", "request") == [[run, run] for run in (3600, 1251, 86_400, 45)]
    assert log.summary.changed == {"request replaced by the run time": 4}
    assert log.partly_clairvoyant


def test_batsim_output_is_a_table():
    assert get_values(load_workload(CASES / "batsim-output.csv", 4), "cpus", "run", "request") == [[2, 10, 100]]


def test_node_counts_may_have_a_suffix(load_lines):
    log = load_lines("Submit|ElapsedRaw|NNodes", "1|5|2K", "2|5|12", columns="cpus=NNodes")
    assert get_values(log, "cpus") == [[2048], [12]]


def test_line_breaks_in_the_last_column_are_continuation_lines(load_lines):
    row = f"{SUBMIT}|00:01:00|3"
    lines = "JobID|Submit|Elapsed|NCPUS|SubmitLine", f"1|{row}|sbatch --wrap=a", "ls | wc", "# end", f"2|{row}|srun"
    log = load_lines(*lines)
    assert (len(log), log.summary.non_job_records) == (2, {"a continuation line of a text cell": 2})
    with pytest.raises(InputError, match="line 6: the row has 2 cells"):
        load_lines(*lines, f"3|{SUBMIT}")


def test_truncated_record_is_not_joined_with_the_next(load_lines):
    with pytest.raises(InputError, match="line 2: the row has 2 cells"):
        load_lines("JobID|JobName|Submit|Elapsed|NCPUS", "1|sol", f"2|solve|{SUBMIT}|00:01:00|3")


def test_delimiters_in_two_free_text_columns_are_repaired(load_lines):
    log = load_lines("JobName|Submit|NCPUS|Constraints|Elapsed", f"a|b|{SUBMIT}|3|rome|milan|00:01:00")
    assert get_values(log, "run", "cpus") == [[60, 3]]


@pytest.mark.parametrize("user", ["     åsa", "      åsa"], ids=["padded to bytes", "padded to characters"])
def test_aligned_output_with_a_multibyte_name_is_parsed(load_lines, user):
    header, ruler, first_row, *_ = (CASES / "sacct-aligned-overflow.txt").read_text().splitlines()
    log = load_lines(header, ruler, first_row.replace("      ada", user))
    assert (get_values(log, "run", "cpus"), log.names["user"]) == ([[1_036_845, 64]], ("åsa",))


def test_job_named_total_is_kept(load_lines):
    log = load_lines("name,submit,run,cpus", f"total,{SUBMIT},5,1", f"sum,{SUBMIT},5,1", "Total,,10,2")
    assert (len(log), log.summary.non_job_records) == (2, {"a row of totals": 1})


def test_jobs_without_a_user_are_not_steps(load_lines):
    header = "User|Submit|Elapsed|Timelimit|NCPUS"
    assert len(load_lines(header, "ann|5|00:01:00|UNLIMITED|2", "unknown|6|00:01:00|UNLIMITED|2")) == 2
    assert len(load_lines(header, "|5|00:01:00|00:02:00|2", "|6|00:01:00|00:02:00|2")) == 2
    assert len(load_lines("user,submit_time,run_time,time_limit,cores", "ann,5,9,9,1", ",6,9,9,1")) == 2


def test_swf_parts_are_joined_for_each_use_of_an_id(load_lines):
    parts = [(0, 10, 2), (-1, 20, 3), (50, 1, 2), (-1, 2, 4)]
    log = load_lines(
        *(f"1 {submit} 0 {run} 2 -1 -1 2 100 -1 {status} 1 1 -1 1 -1 -1 -1" for submit, run, status in parts)
    )
    assert get_values(log, "submit", "run") == [[0, 30], [50, 3]]
    assert log.summary.changed == {"joined from the parts of a preempted job": 2}
    assert (log.summary.rows, log.summary.non_job_records) == (2, {"a part of a preempted job": 2})

import gzip
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from queuegym import InputError, load_workload, simulate
from queuegym.agents.fingerprints import compute_fingerprint
from queuegym.evaluation.problem_spec import ProblemSource
from queuegym.evaluation.problems import get_problem_spec
from queuegym.units import WEEK
from queuegym.workloads.conversion import convert_log
from queuegym.workloads.formats.writing import save_workload

from helpers import run_command
from log_samples import CPU_COUNT, SACCT_FIELDS, format_sacct, generate_jobs, write_sample


@pytest.fixture
def export(tmp_path):
    """Write a headerless sacct export with one missing time limit and the UTC offset +02:00."""
    _, *rows = format_sacct(generate_jobs(6))
    cells = [row.split("|") for row in rows]
    for row in cells:
        row[7:10] = [f"{timestamp}+0200" for timestamp in row[7:10]]
    cells[0][11] = "UNLIMITED"
    (tmp_path / "export").write_text("\n".join(map("|".join, cells)))
    return tmp_path / "export"


@pytest.mark.parametrize("name", ["new.swf", "new.swf.gz", "new.parquet"])
def test_converted_log_has_the_same_jobs_and_no_user_or_group_names(export, name):
    log, target = load_workload(export, CPU_COUNT, columns=SACCT_FIELDS), export.with_name(name)
    save_workload(log, target)
    reloaded = load_workload(target)
    pd.testing.assert_frame_equal(reloaded.jobs.assign(submit=reloaded.jobs["submit"] + reloaded.unix_start), log.jobs)
    assert (reloaded.cpus, reloaded.timezone, compute_fingerprint(reloaded)) == (
        CPU_COUNT,
        "Etc/GMT-2",
        compute_fingerprint(log),
    )
    assert reloaded.names == {"queue": ("normal",), "partition": ("batch",)}
    if name.endswith(".parquet"):
        text = pd.read_parquet(target).to_csv(header=False)
    else:
        text = (gzip.decompress if name.endswith(".gz") else bytes)(target.read_bytes()).decode()
    assert "batch" in text
    assert not any(name in text for label in ("user", "group") for name in log.names[label])


@pytest.fixture
def unenforced_log(tmp_path):
    """Write a log with exceeded limits, a missing limit, 32-bit priorities, unsorted rows and an oversized job."""
    table = pd.DataFrame(generate_jobs(40)).assign(priority=[0, 2**31, 2**32 - 1, 7] * 10, queue=["short", "long"] * 20)
    table["request"] = (table["run"] // 3 + 1).mask(table.index == 5)
    table["cpus"] = table["cpus"].mask(table.index == 39, CPU_COUNT + 1)
    table.assign(user="user" + table["user"].astype(str))[::-1].to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


@pytest.mark.parametrize("name", ["new.swf", "new.parquet"])
@pytest.mark.parametrize("options", [{}, {"since": "2min", "until": "15min", "timezone": "+05:30"}])
def test_conversion_keeps_the_jobs_under_every_request_mode(unenforced_log, name, options):
    target = unenforced_log.with_name(name)
    assert convert_log(unenforced_log, target, CPU_COUNT, **options).summary.work_cut.request_factor == 4
    for requests in ("logged", "rounded", "exact"):
        expected = load_workload(unenforced_log, CPU_COUNT, requests=requests, **options)
        actual = load_workload(target, requests=requests)
        pd.testing.assert_frame_equal(
            actual.jobs.assign(submit=actual.jobs["submit"] + actual.unix_start), expected.jobs
        )
        assert actual.jobs["priority"].max() == 2**32 - 1
        assert (actual.names["queue"], actual.week_offset) == (
            ("long", "short"),
            (expected.week_offset + actual.unix_start) % WEEK,
        )
        assert (actual.timezone, actual.summary.has_timezone) == (options.get("timezone", "UTC"), bool(options))
        assert actual.summary.work_cut == expected.summary.work_cut


def test_conversion_keeps_simulation_results(unenforced_log):
    target = unenforced_log.with_name("new.swf")
    expected = convert_log(unenforced_log, target, 128)
    for agent in ("easy", "easy-f1"):
        assert simulate(load_workload(target), agent).metrics == simulate(expected, agent).metrics


def test_written_swf_has_unique_ids_and_labels_from_one(tmp_path):
    table = pd.DataFrame({"id": [7, 7, 0], "user": ["ann", "bo", None], "queue": [0, 1, 0], "gid": [500, 20, 500]})
    log = load_workload(table.assign(submit=[5, 6, 7], run=9, cpus=1, request=[10, None, 10]), 4)
    save_workload(log, tmp_path / "new.swf")
    fields = pd.read_csv(tmp_path / "new.swf", sep=" ", comment=";", header=None)
    assert fields.shape == (3, 18)
    assert fields[[0, 8, 11, 12, 14]].T.to_numpy().tolist() == [
        [7, 8, 9],
        [10, -1, 10],
        [1, 2, -1],
        [500, 20, 500],
        [1, 2, 1],
    ]
    assert load_workload(tmp_path / "new.swf", queue_order=[0]).jobs["priority"].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("entry", "replacement", "message"),
    [("QueuegymFormat: 2", "QueuegymFormat: 3", "Upgrade queuegym"), ("102=", "102=x", "do not match the jobs")],
)
def test_invalid_swf_extensions_raise(unenforced_log, entry, replacement, message):
    target = unenforced_log.with_name("new.swf")
    convert_log(unenforced_log, target, CPU_COUNT)
    target.write_text(target.read_text().replace(entry, replacement))
    with pytest.raises(InputError, match=message):
        load_workload(target)


def test_parquet_format_version_1_opens(tmp_path):
    columns = {"job_id": [4, 9], "submit": [0, 8], "run": [50, 60], "request": [70, 900], "cpus": [1, 2]}
    table = pa.table(columns | {"request_guessed": [False, True], "priority": [3, 0], "queue": ["b", "a"]})
    metadata = {"format_version": 1, "cpus": 4, "unix_start": 1000, "timezone": "Etc/GMT-2"}
    pq.write_table(table.replace_schema_metadata({"queuegym": json.dumps(metadata)}), tmp_path / "old.parquet")
    log = load_workload(tmp_path / "old.parquet", requests="rounded")
    assert log.jobs[list(columns)].to_dict("list") == columns
    assert (log.cpus, log.unix_start, log.timezone, log.names) == (4, 1000, "Etc/GMT-2", {"queue": ("b", "a")})
    assert log.partly_clairvoyant


def test_existing_file_is_replaced_only_with_overwrite(export):
    log, target = load_workload(export, CPU_COUNT, columns=SACCT_FIELDS), export.with_name("old.swf")
    target.write_text("existing contents")
    for path, message in (
        (target, "--overwrite"),
        (export, "gives no format"),
        (export / "new.swf", "parent directory"),
    ):
        with pytest.raises(InputError, match=message):
            save_workload(log, path)
    assert target.read_text() == "existing contents"
    save_workload(log, target, overwrite=True)
    assert len(load_workload(target)) == 6


def test_convert_command_writes_the_jobs(export):
    process = run_command(
        "convert", export, export.with_name("new.swf"), "--cpus", CPU_COUNT, "--columns", SACCT_FIELDS
    )
    assert "Wrote 6 jobs" in process.stdout, process.stderr
    assert len(load_workload(export.with_name("new.swf"))) == 6


@pytest.mark.parametrize("env", ["cluster", "preemptive"])
def test_log_based_problems_accept_columns_and_parquet(export, env):
    parquet = write_sample("parquet", export.with_name("table"), 6)
    for source in (ProblemSource(export, CPU_COUNT, columns=SACCT_FIELDS), ProblemSource(parquet, CPU_COUNT)):
        assert len(get_problem_spec(env).load(source)) == 6

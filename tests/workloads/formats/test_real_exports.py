"""Real site exports, compared with reference parsers that use only the standard library."""

import csv
import gzip
import json
import math
from datetime import datetime

import pytest

from queuegym import InputError, load_workload
from queuegym.workloads.request_rules import DEFAULT_TIME_LIMIT

XDMOD_COLUMNS = (
    "jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,start,end,elapsed,exitcode,"
    "state,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,timelimit,nodelist,jobname"
)
HABROK_COLUMNS = "JobID,JobName,User,Partition,NodeList,NNodes,NCPUs,NTasks,State,Submit,Start,End,Timelimit,Elapsed"
TORQUE_CPU_COUNTS = [32, 32, 4, 65, 12, 28, 28, 28, 48]


def parse_duration(text):
    days, _, time = text.rpartition("-")
    hours, minutes, seconds = map(int, time.split(":"))
    return ((int(days or 0) * 24 + hours) * 60 + minutes) * 60 + seconds


def compute_elapsed_seconds(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


# Each parser yields (run, request, cpus, wait) per job, or None for a dropped job, and skips non-job records.
def parse_sacct(lines, columns):
    delimiter = "☃" if "☃" in lines[0] else "|"
    names = columns.split(",") if columns else lines.pop(0).split(delimiter)
    for line in lines:
        row = dict(zip(map(str.lower, names), line.split(delimiter), strict=False))
        if "." in row["jobid"]:
            continue
        if row["state"] in ("RUNNING", "PENDING") or row["start"] == "None":
            yield None
        else:
            cpus = int(row.get("reqcpus", row["ncpus"]))
            arrival = row["eligible"] if row["submit"] < row.get("eligible", "") <= row["start"] else row["submit"]
            yield (
                parse_duration(row["elapsed"]),
                parse_duration(row["timelimit"]),
                cpus,
                compute_elapsed_seconds(arrival, row["start"]),
            )


def parse_pbs(lines, _):
    for line_index, line in enumerate(lines):
        _, record_type, _, message = line.split(";")
        row = dict(pair.split("=", 1) for pair in message.split())
        if record_type == "E":
            cpus = (
                TORQUE_CPU_COUNTS[line_index]
                if len(lines) == len(TORQUE_CPU_COUNTS)
                else int(row["Resource_List.ncpus"])
            )
            request = parse_duration(row.get("Resource_List.walltime", "00:00:00")) or DEFAULT_TIME_LIMIT
            run = parse_duration(row.get("resources_used.walltime", "00:00:00")) or int(row["end"]) - int(row["start"])
            yield run, request, cpus, int(row["start"]) - int(row.get("etime", row["ctime"]))


def parse_batsim(lines, _):
    contents = json.loads("".join(lines))
    for job in contents["jobs"]:
        yield contents["profiles"][job["profile"]]["delay"], job["walltime"], job["res"], -1


def parse_lumos(lines, _):
    for row in csv.DictReader(lines):
        yield tuple(float(row[name]) for name in ("run_time", "wall_time", "cpu_num", "wait_time"))


def parse_eagle(lines, _):
    for row in csv.DictReader(lines):
        values = (float(row[name]) for name in ("run_time", "wallclock_req", "processors_req"))
        yield *values, compute_elapsed_seconds(row["submit_time"], row["start_time"])


EXPORTS = {
    "sacct-slurmsim-micro.txt": (parse_sacct, None),
    "sacct-slurm2sql.txt": (parse_sacct, None),
    "sacct-rug-habrok.txt": (parse_sacct, HABROK_COLUMNS),
    "sacct-xdmod-job-arrays.log": (parse_sacct, XDMOD_COLUMNS),
    "sacct-xdmod-phillips.log.gz": (parse_sacct, XDMOD_COLUMNS),
    "pbs-pro-2015.log.gz": (parse_pbs, None),
    "pbs-torque-dialects.log": (parse_pbs, None),
    "batsim-paper-seed1.json": (parse_batsim, None),
    "lumos-theta.csv.gz": (parse_lumos, None),
    "nrel-eagle-sample.csv": (parse_eagle, None),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_export_matches_the_reference_parser(data_directory, name):
    path, (parse_reference, columns) = data_directory / "exports" / name, EXPORTS[name]
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        rows = list(parse_reference(file.read().splitlines(), columns))
    jobs = [[math.ceil(value) for value in row] for row in rows if row and row[0] > 0]
    log = load_workload(path, 10**6, columns=columns)
    assert len(log) + sum(log.summary.dropped.values()) == log.summary.rows == len(rows)
    factor = log.summary.work_cut.request_factor
    assert sorted(log.jobs[["run", "request", "cpus", "wait"]].to_numpy().tolist()) == sorted(
        [min(run, request * factor), request * factor, cpus, wait] for run, request, cpus, wait in jobs
    )


def test_export_without_run_times_raises(data_directory):
    with pytest.raises(InputError, match=r"lacks the column run \(Elapsed, or both Start and End\)"):
        load_workload(data_directory / "exports" / "sacct-kabre-2024.txt.gz")

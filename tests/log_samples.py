"""Synthetic jobs in every log format, written independently of queuegym's code. Also used by the benchmarks."""

import json
import time
from typing import NamedTuple

import numpy as np
import pandas as pd

CPU_COUNT = 512
FIRST_SUBMIT = 1_705_305_600  # 15 January 2024, 08:00 UTC
SACCT_FIELDS = "JobID,JobIDRaw,User,Account,Partition,QOS,State,Submit,Start,End,Elapsed,Timelimit,AllocCPUS"
WIDE_FIELDS = f"{SACCT_FIELDS},JobName,ExitCode,NNodes,ReqMem,NodeList,AllocTRES,Eligible,TotalCPU,WorkDir"


class Job(NamedTuple):
    job_id: int
    submit: int
    wait: int
    run: int
    request: int
    cpus: int
    user: int

    @property
    def timestamps(self):
        return self.submit, self.submit + self.wait, self.submit + self.wait + self.run


def generate_jobs(job_count, seed=0):
    rng = np.random.default_rng(seed)
    request = rng.choice([600, 7200, 86_400, 259_200], job_count)
    columns = (
        np.arange(job_count) + 101,
        FIRST_SUBMIT + rng.integers(1, 60, job_count).cumsum(),
        rng.integers(0, 50_000, job_count),
        rng.integers(1, request),
        request,
        2 ** rng.integers(0, 8, job_count),
        rng.integers(1, 300, job_count),
    )
    return (Job(*map(int, values)) for values in zip(*columns, strict=True))


def format_date(seconds, date_format="%Y-%m-%dT%H:%M:%S"):
    return time.strftime(date_format, time.gmtime(seconds))


def format_hms(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def format_slurm_duration(seconds):
    return f"{seconds // 86_400}-" * (seconds >= 86_400) + format_hms(seconds % 86_400)


def format_swf(jobs):
    yield f"; MaxProcs: {CPU_COUNT}"
    for job_id, submit, wait, run, request, cpus, user in jobs:
        yield f"{job_id} {submit} {wait} {run} {cpus} -1 -1 {cpus} {request} -1 1 {user} 1 -1 1 -1 -1 -1"


def format_sacct_row(job):
    times = [*map(format_date, job.timestamps), format_slurm_duration(job.run), format_slurm_duration(job.request)]
    return f"{job.job_id}|{job.job_id}|user{job.user}|lab|batch|normal|COMPLETED|{'|'.join(times)}|{job.cpus}"


def format_sacct(jobs):
    yield SACCT_FIELDS.replace(",", "|")
    yield from map(format_sacct_row, jobs)


def format_wide_sacct(jobs):
    yield WIDE_FIELDS.replace(",", "|")
    for job in jobs:
        yield (
            f"{format_sacct_row(job)}|run-{job.job_id}|0:0|2|4000M|node[{job.user:03}-{job.user + 1:03}]|"
            f"billing={job.cpus},cpu={job.cpus},mem=4000M,node=2|{format_date(job.submit)}|"
            f"{format_slurm_duration(job.run * job.cpus)}|"
            f"/scratch/user{job.user}/project/experiments/{job.job_id}"
        )


def format_csv(jobs):
    yield "job_id,user,submit_time,start_time,end_time,requested_time,cores"
    for job in jobs:
        timestamps = ",".join(format_date(timestamp, "%Y-%m-%d %H:%M:%S") for timestamp in job.timestamps)
        yield f"{job.job_id},user{job.user},{timestamps},{job.request}.0,{job.cpus}"


def format_pbs(jobs):
    for job in jobs:
        submit, start, end = job.timestamps
        yield (
            f"{format_date(end, '%m/%d/%Y %H:%M:%S')};E;{job.job_id}.head;user=user{job.user} group=lab queue=batch "
            f"ctime={submit} qtime={submit} start={start} exec_host=node1/0*{job.cpus} Resource_List.ncpus={job.cpus} "
            f"Resource_List.select=1:ncpus={job.cpus} Resource_List.walltime={format_hms(job.request)} end={end} "
            f"Exit_status=0 resources_used.walltime={format_hms(job.run)}"
        )


def format_batsim(jobs):
    run_times = set()
    yield f'{{"nb_res": {CPU_COUNT}, "jobs": ['
    for job in jobs:
        entry = {"id": job.job_id, "subtime": job.submit, "res": job.cpus, "walltime": job.request}
        yield "," * bool(run_times) + json.dumps(entry | {"profile": str(job.run)})
        run_times.add(job.run)
    yield '], "profiles": ' + json.dumps({run: {"type": "delay", "delay": run} for run in sorted(run_times)}) + "}"


TEXT_FORMATS = {
    "swf": format_swf,
    "sacct": format_sacct,
    "wide-sacct": format_wide_sacct,
    "csv": format_csv,
    "pbs": format_pbs,
    "batsim": format_batsim,
}
FORMATS = (*TEXT_FORMATS, "parquet")


def write_sample(log_format, path, job_count):
    """Write `job_count` jobs to `path` in `log_format`. Readers detect the format, so `path` needs no suffix."""
    if log_format == "parquet":
        table = pd.DataFrame(generate_jobs(job_count))
        table.assign(
            submit=pd.to_datetime(table["submit"], unit="s"), user="user" + table["user"].astype(str)
        ).to_parquet(path)
    else:
        with path.open("w") as file:
            file.writelines(f"{line}\n" for line in TEXT_FORMATS[log_format](generate_jobs(job_count)))
    return path

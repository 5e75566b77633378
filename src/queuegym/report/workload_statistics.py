"""The statistics that `queuegym inspect` prints."""

from typing import Any

from queuegym.workloads.workload import Workload


def compute_workload_statistics(log: Workload) -> dict[str, Any]:
    """Return the size, time span, offered load and load summary of `log` as JSON-serializable values."""
    summary, main_period = log.summary, log.get_main_period()
    return {
        "name": log.name,
        "rows": summary.rows,
        "jobs": len(log),
        "cpus": log.cpus,
        "users": log.jobs["user"][log.jobs["user"] >= 0].nunique(),
        "span": main_period.span,
        "load": log.offered_load,
        "outlier_jobs": len(log) - len(main_period),
        "timezone": log.timezone if summary.has_timezone else None,
        "dropped": summary.dropped,
        "changed": summary.changed,
        "non_job_records": dict(summary.non_job_records),
        "ignored_columns": summary.ignored_columns,
        "request_factor": summary.work_cut.request_factor,
        "cut_work_share": summary.work_cut.share,
        "unscaled_cut_work_share": summary.work_cut.unscaled_share,
        "partly_clairvoyant": log.partly_clairvoyant,
        "warnings": log.get_warnings(),
    }

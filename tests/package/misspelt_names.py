"""Pairs of a correct and a misspelt name. Strict mypy must accept the first and reject the second.

Strict mode reports an unused `type: ignore`, so this file fails the type check if a misspelling is not detected.
"""

import queuegym
from queuegym.batch.state import Cluster


def access_public_name() -> None:
    print(queuegym.simulate)
    print(queuegym.simulat)  # type: ignore[attr-defined]


def pass_env_keyword() -> None:
    queuegym.ClusterEnv(window=8)
    queuegym.ClusterEnv(windw=8)  # type: ignore[call-arg]


def pass_simulate_keyword(workload: queuegym.Workload) -> None:
    queuegym.simulate(workload, "easy", window=8)
    queuegym.simulate(workload, "easy", windw=8)  # type: ignore


def read_waiting_job_field(job: queuegym.WaitingJob) -> None:
    print(job.cpus)
    print(job.cpuz)  # type: ignore[attr-defined]


def read_kernel_record_field(cluster: Cluster) -> None:
    print(cluster.jobs[0].cpus)
    print(cluster.jobs[0].cpuz)  # type: ignore[attr-defined]

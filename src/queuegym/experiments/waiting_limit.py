"""Tests of whether a rejection by Sahakyan and Vardanyan's algorithm proves that a queue is infeasible."""

from itertools import permutations

import numpy as np
import pandas as pd

from queuegym.experiments.base import Claim, Experiment, ExperimentConfig, ExperimentResult, Verdict
from queuegym.preemptive.check import check_queue

type Queue = list[tuple[int, int, int]]

COUNTEREXAMPLE = 2, [(2, 5, 3), (1, 2, 4), (2, 1, 5)]
CPU_COUNT, MAX_WORK = 8, 20
QUEUE_LENGTHS = (3, 4, 6, 8, 12)
QUEUE_COUNT, QUICK_QUEUE_COUNT = 400, 20  # per queue length
MAX_PERMUTED_TASKS = 6


def generate_queue(rng: np.random.Generator, task_count: int) -> Queue:
    """Return `task_count` tasks with uniformly distributed CPU counts, work and waiting limits.

    A limit is at most 1.5 times the queue's CPU-seconds divided by CPU_COUNT.
    """
    task_cpus, work = rng.integers(1, CPU_COUNT + 1, task_count), rng.integers(1, MAX_WORK + 1, task_count)
    limit = rng.integers(0, 1.5 * (task_cpus * work).sum() // CPU_COUNT + 1, task_count)
    return list(zip(task_cpus.tolist(), work.tolist(), limit.tolist(), strict=True))


def find_nonpreemptive_starts(cpus: int, queue: Queue) -> list[int] | None:
    """Return feasible non-preemptive start times for `queue`, or None, by trying every start order greedily."""
    for order in permutations(range(len(queue))):
        starts, running, now = [0] * len(queue), list[tuple[int, int]](), 0
        for task in order:
            task_cpus, work, limit = queue[task]
            while sum(allocated_cpus for end, allocated_cpus in running if end > now) + task_cpus > cpus:
                now = min(end for end, _ in running if end > now)
            if now > limit:
                break
            starts[task] = now
            running.append((now + work, task_cpus))
        else:
            return starts
    return None


def _count_verdicts(task_count: int, queue_count: int) -> dict[str, float | None]:
    rng = np.random.default_rng(task_count)
    queues = [generate_queue(rng, task_count) for _ in range(queue_count)]
    rejected = [queue for queue in queues if not check_queue(CPU_COUNT, queue, "paper").servable]
    exact_verdicts = [check_queue(CPU_COUNT, queue).servable for queue in rejected]
    false_rejections = [queue for queue, is_servable in zip(rejected, exact_verdicts, strict=True) if is_servable]
    servable_count = queue_count - len(rejected) + len(false_rejections)
    nonpreemptive_count = None
    if task_count <= MAX_PERMUTED_TASKS:
        nonpreemptive_count = sum(find_nonpreemptive_starts(CPU_COUNT, queue) is not None for queue in false_rejections)
    return {
        "Queues": queue_count,
        "Undecided": exact_verdicts.count(None),
        "Servable": servable_count,
        "Of those, refused": len(false_rejections),
        "Refused, %": 100 * len(false_rejections) / max(servable_count, 1),
        "Refused, yet servable without interruptions": nonpreemptive_count,
    }


def run_experiment(config: ExperimentConfig) -> ExperimentResult:
    rows = {}
    for completed_count, task_count in enumerate(QUEUE_LENGTHS):
        config.on_progress(completed_count, len(QUEUE_LENGTHS))
        rows[task_count] = _count_verdicts(task_count, QUICK_QUEUE_COUNT if config.quick else QUEUE_COUNT)
    config.on_progress(len(QUEUE_LENGTHS), len(QUEUE_LENGTHS))
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("Tasks")
    servable_count, false_rejection_count = int(table["Servable"].sum()), int(table["Of those, refused"].sum())
    nonpreemptive_count = int(table["Refused, yet servable without interruptions"].sum())

    cpus, queue = COUNTEREXAMPLE
    rejected, starts = not check_queue(cpus, queue, "paper").servable, find_nonpreemptive_starts(cpus, queue)
    example = (
        f"On {cpus} CPUs the algorithm {'rejects' if rejected else 'serves'} {str(queue)[1:-1]}, "
        + (f"and starts at {str(starts)[1:-1]} serve all three" if starts else "and no starts serve all three")
        + " without interruptions."
    )
    claims = [
        Claim(
            "A queue that the algorithm cannot serve cannot be served without interruptions either.",
            Verdict.from_bool(not (rejected and starts) and nonpreemptive_count == 0),
            f"{example} Among the random queues of "
            f"up to {MAX_PERMUTED_TASKS} tasks, {nonpreemptive_count} are such cases.",
        ),
        Claim(
            "If serving the shortest waiting limits first fails, the queue cannot be served without loss.",
            Verdict.from_bool(false_rejection_count == 0 and not (rejected and starts)),
            f"The algorithm rejects {false_rejection_count:,} of the {servable_count:,} random queues "
            f"that can be served ({false_rejection_count / max(servable_count, 1):.1%}). "
            "The three tasks above test this claim too.",
        ),
    ]
    note = (
        f"Random queues on {CPU_COUNT} CPUs: task sizes uniform from 1 to {CPU_COUNT}, work from 1 to {MAX_WORK} s, "
        "and waiting limits from 0 to 1.5 times the queue's CPU-seconds divided by the CPU count."
    )
    return ExperimentResult(claims, {"How often the algorithm refuses a queue that can be served": table}, notes=[note])


EXPERIMENTS = [
    Experiment("waiting-limit", "Whether a rejection by Sahakyan and Vardanyan's algorithm is a proof", run_experiment)
]

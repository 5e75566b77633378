"""`check_queue`, the `check-queue` command and the waiting-limit experiment."""

import functools
import itertools
import json

import numpy as np
import pandas as pd
import pytest

from queuegym import check_queue
from queuegym.experiments import waiting_limit
from queuegym.experiments.base import ExperimentConfig, Verdict
from queuegym.preemptive.exact import _solve_program, find_exact_schedule

from helpers import assert_input_error, run_command
from problems.preemptive import check_runs

COUNTEREXAMPLE = [(2, 5, 3), (1, 2, 4), (2, 1, 5)]


def assert_feasible_schedule(cpus, tasks, schedule):
    width, work, limit = np.array(tasks).T
    check_runs(cpus, schedule.sort_values("start").assign(cpus=lambda runs: width[runs["task"]]))
    by_task = schedule.assign(seconds=schedule["end"] - schedule["start"]).groupby("task")
    assert by_task["seconds"].sum().tolist() == work.tolist()
    assert (by_task["end"].max() <= work + limit).all()
    assert schedule["start"].min() >= 0


def solve_exactly(cpus, tasks):
    """Return whether the integer program finds a schedule. `check_queue` decides most queues without it."""
    runs = find_exact_schedule(cpus, *np.array(tasks).T)
    if runs is not None:
        assert_feasible_schedule(cpus, tasks, pd.DataFrame(runs, columns=["task", "start", "end"]))
    return runs is not None


def solve_by_brute_force(cpus, tasks):
    """Return whether `tasks` are servable, by trying every subset in every second."""

    @functools.cache
    def is_servable(queue):
        for running in itertools.product((1, 0), repeat=len(queue)):
            pairs = list(zip(queue, running, strict=True))
            if sum(task[0] * is_running for task, is_running in pairs) <= cpus and all(
                is_running or task[2] for task, is_running in pairs
            ):
                next_queue = sorted(
                    (width, work - is_running, limit - 1 + is_running)
                    for (width, work, limit), is_running in pairs
                    if work > is_running
                )
                if not next_queue or is_servable(tuple(next_queue)):
                    return True
        return False

    return is_servable(tuple(tasks))


def run_reference_algorithm(cpus, tasks):
    """Run the paper's Steps 1 to 4 in plain Python. Return whether all tasks are served, and the round count."""
    queue, round_count = [(limit, index, width, work) for index, (width, work, limit) in enumerate(tasks)], 0
    while sum(task[2] for task in queue) > cpus:
        selected, unselected, round_count = [], [], round_count + 1
        for task in sorted(queue):
            (selected if sum(other[2] for other in selected) + task[2] <= cpus else unselected).append(task)
        tau = min(unselected[0][0], *(task[3] for task in selected))
        if tau == 0:
            return False, round_count
        queue = [(limit, index, width, work - tau) for limit, index, width, work in selected if work > tau]
        queue += [(limit - tau, index, width, work) for limit, index, width, work in unselected]
    return True, round_count


def make_random_queue(rng, task_count, cpus, max_work):
    width, work = rng.integers(1, cpus + 1, task_count), rng.integers(1, max_work + 1, task_count)
    limit = rng.integers(0, 1.3 * (width * work).sum() // cpus + 1, task_count)
    return list(zip(width.tolist(), work.tolist(), limit.tolist(), strict=True))


def test_counterexample_is_rejected_by_paper_method_and_served_by_exact_method():
    paper_result = check_queue(2, COUNTEREXAMPLE, method="paper")
    assert (paper_result.servable, paper_result.schedule) == (False, None)
    assert "At 5 s, task 3 reaches its waiting limit" in paper_result.reason
    result = check_queue(2, COUNTEREXAMPLE)
    assert result.servable is True
    assert_feasible_schedule(2, COUNTEREXAMPLE, result.schedule)


def test_exact_method_agrees_with_brute_force():
    rng, reasons = np.random.default_rng(0), set()
    for _ in range(250):
        cpus = int(rng.integers(2, 7))
        tasks = make_random_queue(rng, rng.integers(2, 6), cpus, 4)
        result = check_queue(cpus, tasks)
        assert result.servable is solve_by_brute_force(cpus, tasks) is solve_exactly(cpus, tasks)
        if result.servable:
            assert_feasible_schedule(cpus, tasks, result.schedule)
        reasons.add(" ".join(word for word in result.reason.split() if word.isalpha()))
    assert len(reasons) >= 6  # the queues cover nearly every branch of the decision


def test_paper_method_matches_reference_and_needs_at_most_two_rounds_per_task():
    rng, decisions = np.random.default_rng(1), []
    for _ in range(150):
        cpus = int(rng.integers(1, 20))
        tasks = make_random_queue(rng, rng.integers(1, 25), cpus, rng.choice([5, 10**6]))
        served, round_count = run_reference_algorithm(cpus, tasks)
        result = check_queue(cpus, tasks, method="paper")
        assert result.servable is served
        assert round_count <= 2 * len(tasks)
        if served:
            assert_feasible_schedule(cpus, tasks, result.schedule)
            assert result.schedule["start"].nunique() <= 2 * len(tasks)
        decisions.append(served)
    assert 20 < sum(decisions) < 130


def test_exact_method_finds_schedule_that_requires_preemption():
    # Three tasks keep two CPUs busy only if each waits for a third of the time.
    for unit in (1, 10**10):
        assert solve_exactly(2, [(1, 2 * unit, unit)] * 3)
        assert not solve_exactly(2, [(1, 2 * unit, unit)] * 2 + [(1, 2 * unit + 1, unit - 1)])


def test_solver_rejects_fractional_solutions_for_large_values():
    pairs = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1]])
    equality_matrix = np.r_[pairs, -pairs]  # every pair of the three variables sums to `total`, so each is `total` / 2
    for total in (2, 10**11):
        assert _solve_program(equality_matrix, np.repeat([total, -total], 3)).tolist() == [total // 2] * 3
        assert _solve_program(equality_matrix, np.repeat([total + 1, -total - 1], 3)) is None


@pytest.mark.parametrize("max_work", [10, 10**9])
def test_twelve_tasks_are_decided_at_feasibility_boundary(max_work):
    rng = np.random.default_rng(max_work)
    width, work, limit_factors = rng.integers(1, 9, 12), rng.integers(1, max_work, 12), rng.uniform(0.3, 1, 12)
    low, high = 0, 40 * max_work
    while low < high:
        middle = (low + high) // 2
        tasks = np.c_[width, work, (limit_factors * middle).astype(int)]
        result = check_queue(16, tasks)
        assert result.servable is not None
        if result.servable:
            assert_feasible_schedule(16, tasks, result.schedule)
        low, high = (low, middle) if result.servable else (middle + 1, high)
    assert 0 < low < 40 * max_work


def test_long_queue_is_scheduled_proved_infeasible_or_undecided():
    rng = np.random.default_rng(2)
    tasks = np.c_[rng.integers(1, 9, 1000), rng.integers(1, 1000, 1000), rng.integers(40_000, 50_000, 1000)]
    assert_feasible_schedule(64, tasks, check_queue(64, tasks, method="paper").schedule)
    assert "CPU-seconds" in check_queue(32, tasks).reason
    undecided_result = check_queue(
        8, [(3, 10, 330)] * 70
    )  # infeasible (two at a time need 350 s), but it meets the necessary conditions
    assert (undecided_result.servable, undecided_result.schedule) == (None, None)
    assert "at most 60 tasks" in undecided_result.reason
    oversized_result = check_queue(8, [(1, 1, 1000)] * 5001)
    assert oversized_result.servable is None
    assert "at most 5,000" in oversized_result.reason
    with pytest.raises(TypeError, match=r"\.servable"):
        bool(undecided_result)
    assert check_queue(1, []).servable is True


def test_check_queue_command_prints_schedule_rejection_or_error(tmp_path):
    table = tmp_path / "queue.csv"
    table.write_text("name,width,work,limit\nlong,2,5,3\nnarrow,1,2,4\nshort,2,1,5\n")
    result = json.loads(run_command("check-queue", table, "--cpus", 2, "--json").stdout)
    assert_feasible_schedule(2, COUNTEREXAMPLE, pd.DataFrame(result["schedule"]))
    assert "Refused. At 5 s, task short" in run_command("check-queue", table, "--cpus", 2, "--method", "paper").stdout
    assert_input_error(run_command("check-queue", table, "--cpus", 1), "line 2: task long", "wider than the machine")


def test_experiment_refutes_paper_conclusion():
    assert waiting_limit.find_nonpreemptive_starts(2, COUNTEREXAMPLE) == [3, 0, 2]
    assert waiting_limit.find_nonpreemptive_starts(2, [(1, 2, 1)] * 3) is None
    result = waiting_limit.run_experiment(ExperimentConfig(quick=True))
    assert [claim.verdict for claim in result.claims] == [Verdict.DOES_NOT_HOLD] * 2

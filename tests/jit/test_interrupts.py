"""Ctrl-C stops a replay inside its kernel. Without the interrupt, each replay would run for seconds or minutes."""

import signal
import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import queuegym
from queuegym.evaluation.problems import get_problem_spec
from queuegym.evaluation.registry import make_policy
from queuegym.jit import Kernel
from queuegym.jit.interrupts import INITIAL_POLL_STATE, InterruptibleExecutor, poll_interrupt
from queuegym.mapping import bound
from queuegym.mapping.instance import Instance

from helpers import make_random_workload


@Kernel
def count_forever(counter):
    poll_state = INITIAL_POLL_STATE
    while counter[0] >= 0:
        poll_state = poll_interrupt(poll_state, 1)
        counter[0] += 1


@contextmanager
def expect_interrupt():
    """Run the SIGINT handler after 0.5 s of CPU time. A timer thread could not run while a kernel holds the GIL."""
    previous_handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.5)
        with pytest.raises(KeyboardInterrupt) as exception_info:
            yield exception_info
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)


def make_batch_problem(job_count):
    workload = make_random_workload(0, job_count, unit=600)
    return queuegym.load_workload(workload.jobs.assign(submit=0, user=np.arange(job_count)), workload.cpus)


def make_mapping_problem(job_count):
    return Instance(np.random.default_rng(0).uniform(1, 100, (job_count, 2)))


def make_preemptive_problem(job_count):
    return queuegym.load_tasks(pd.DataFrame({"submit": range(job_count), "width": 3, "work": 10**4, "limit": 10**9}), 8)


@pytest.mark.parametrize(
    ("problem_name", "agent", "make_problem"),
    [
        *(("cluster", name, make_batch_problem) for name in ("conservative", "tabu", "easy-wfp3", "pretrained")),
        ("cluster", "random", make_batch_problem),
        ("cluster", lambda job: job.request - job.wait, make_batch_problem),
        *(("mapping", name, make_mapping_problem) for name in ("max-min", "wqaco")),
        ("preemptive", "waiting-limit", make_preemptive_problem),
    ],
)
def test_ctrl_c_is_raised_inside_the_kernel(problem_name, agent, make_problem):
    problem_spec = get_problem_spec(problem_name)
    policy = make_policy(agent, problem_spec)
    policy.replay(problem_spec.make_evaluation_env(make_problem(20)))  # compile the kernel first
    env = problem_spec.make_evaluation_env(make_problem(200_000))
    with expect_interrupt() as exception_info:
        policy.replay(env)
    assert exception_info.traceback[-1].name == "_enter_interpreter"


def test_ctrl_c_stops_local_search():
    instance = Instance(np.random.default_rng(0).uniform(1, 100, (20, 4)))
    queuegym.simulate(instance, "local-search:chains=1000")
    with expect_interrupt() as exception_info:
        queuegym.simulate(instance, f"local-search:chains={10**14}")
    assert exception_info.traceback[-1].name == "_enter_interpreter"


def test_ctrl_c_does_not_wait_for_a_large_linear_program(monkeypatch):
    solve, released, finished = bound._solve_lp, threading.Event(), threading.Event()

    def solve_slowly(*arguments):
        assert threading.current_thread() is not threading.main_thread()
        signal.raise_signal(signal.SIGINT)
        released.wait(60)
        finished.set()

    instance = make_mapping_problem(2000)
    threaded_bound = bound.lower_bound(instance)
    monkeypatch.setattr(bound, "_solve_lp", solve_slowly)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            bound.lower_bound(instance)
        assert not finished.is_set()
    finally:
        released.set()
        signal.signal(signal.SIGINT, previous_handler)
    monkeypatch.setattr(bound, "_solve_lp", solve)
    monkeypatch.setattr(bound, "_MIN_THREADED_TASKS", 10**6)
    assert bound.lower_bound(instance) == threaded_bound


def test_ctrl_c_in_a_python_rule_is_not_reported_as_input_error():
    def interrupt(job):
        raise KeyboardInterrupt(pd.NA)

    with pytest.raises(KeyboardInterrupt):
        queuegym.simulate(make_random_workload(0), interrupt)


def test_executor_interrupts_kernels_and_python_loops_and_cancels_pending_tasks():
    count_forever(np.full(1, -1))  # compile the kernel first
    started = threading.Barrier(3)

    def run_kernel():
        started.wait()
        count_forever(np.zeros(1, np.int64))

    def run_python_loop():
        started.wait()
        while True:
            pass

    with expect_interrupt(), InterruptibleExecutor(2) as pool:
        futures = [pool.submit(task) for task in (run_kernel, run_python_loop, run_python_loop)]
        started.wait()
        while True:
            pass
    assert [type(future.exception()) for future in futures[:2]] == [KeyboardInterrupt] * 2
    assert futures[2].cancelled()


def test_executor_finishes_its_tasks_without_an_exception():
    with InterruptibleExecutor(2) as pool:
        futures = [pool.submit(pow, 2, exp=exponent) for exponent in range(5)]
    assert [future.result() for future in futures] == [1, 2, 4, 8, 16]

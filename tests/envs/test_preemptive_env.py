"""The simulator, the environment and the heuristics for tasks with waiting limits."""

import itertools
import json

import gymnasium as gym
import numba
import numpy as np
import pandas as pd
import pytest

import queuegym
from queuegym import InputError
from queuegym.evaluation.problems import get_problem_spec
from queuegym.preemptive import rules, state

from helpers import make_workload, record_episode, run_command
from problems import preemptive as fixtures

ENV_ID = "queuegym/Preemptive-v0"
SPEC = get_problem_spec("preemptive")
HEURISTICS = ("waiting-limit", "edf", "fcfs")


def make_stream(cpus, *tasks):
    """Build a stream from (submit, width, work, limit) tuples, with an optional fifth value: the true run time."""
    columns = ["submit", "width", "work", "limit", "run"][: len(tasks[0])]
    return queuegym.load_tasks(pd.DataFrame(tasks, columns=columns), cpus)


def simulate(stream, agent="waiting-limit", **options):
    return queuegym.simulate(stream, agent, env="preemptive", **options)


def get_runs(result):
    return list(result.schedule[["task", "start", "end"]].itertuples(index=False, name=None))


def get_outcomes(result):
    return result.jobs["outcome"].tolist()


def test_queue_matches_worked_example_at_every_decision_point():
    # Per decision time: the queue after Step 1 as (task, remaining work, slack), and the tasks selected by Step 2.
    expected = {
        0: ([(0, 4, 2), (1, 3, 3), (2, 2, 6), (3, 5, 7)], {0, 3}),  # 1 and 2 do not fit; 3 is added; until ω = 3
        3: ([(1, 3, 0), (0, 1, 2), (2, 2, 3), (3, 2, 7)], {1, 2}),  # 0 and 3 are interrupted; until β = ω = 2
        5: ([(0, 1, 0), (1, 1, 0), (3, 2, 5)], {0, 3}),  # 2 has ended. 0 and 1 need 5 CPUs: 1 is lost
        6: ([(3, 1, 5)], {3}),
    }
    stream = make_stream(4, (0, 3, 4, 2), (0, 2, 3, 3), (0, 2, 2, 6), (0, 1, 5, 7))
    env = SPEC.make_evaluation_env(stream)
    agent, machine = queuegym.make_agent("waiting-limit:admit=all", env), env.simulator.get_episode(0).machine
    observation, info = env.reset()
    queues, terminated = {}, False
    while not terminated:
        if not env.layout.view(observation)["global"]["arrival"]:
            queue = machine.queue[: machine.state["queue_length"][0]]
            queues[info["time"]] = queue[["task_index", "remaining_work", "slack"]].tolist()
        observation, _, terminated, _, info = env.step(agent.act(observation))
    schedule = env.result().schedule
    running = {time: set(schedule["task"][(schedule["start"] <= time) & (time < schedule["end"])]) for time in queues}
    assert {time: (queues[time], running[time]) for time in queues} == expected
    assert env.result().metrics == {
        "served_tasks": 3,
        "served_work": 12 + 4 + 5,
        "refused_tasks": 0,
        "refused_work": 0,
        "lost_tasks": 1,
        "lost_work": 6,
        "served_task_share": 3 / 4,
        "served_work_share": 21 / 27,
        "interruptions": 3,
        "utilization": (21 + 4) / (4 * 7),
        "makespan": 7,
    }
    # With admission control, the lookahead on tasks 0 and 1 predicts the loss, so task 1 is refused.
    assert get_outcomes(simulate(stream)) == ["served", "refused", "served", "served"]


def simulate_reference(stream, name, cost):
    """Simulate heuristic `name` in plain Python with one-second steps. Return (outcome, end) per task."""

    def select_tasks(queue):
        def compute_max_wait(task):
            return task["limit"] - cost * task["running"]

        keys = {
            "waiting-limit": compute_max_wait,
            "edf": lambda task: task["work"] + task["limit"],
            "fcfs": lambda task: not task["running"],
        }
        free_cpus, lost = stream.cpus, []
        for task in sorted(queue, key=lambda task: (keys[name](task), task["task_index"])):
            fits = task["width"] <= free_cpus
            if task["running"] and not fits:
                task["work"], task["limit"] = task["work"] + cost, task["limit"] - cost
            task["running"] = fits
            if fits:
                free_cpus -= task["width"]
            elif task["limit"] <= 0:
                lost.append(task)
            elif name == "fcfs":
                free_cpus = 0
        return lost

    def advance_one_second(queue, get_final_work):
        for task in queue:
            task["work" if task["running"] else "limit"] -= 1
        ended = [task for task in queue if task["work"] == get_final_work(task)]
        return ended, bool(ended) or any(task["limit"] == 0 and not task["running"] for task in queue)

    def can_serve_queue(queue):
        queue, needs_selection = [dict(task) for task in queue], True
        while queue:
            if needs_selection and select_tasks(queue):
                return False
            ended, needs_selection = advance_one_second(queue, lambda task: 0)
            queue = [task for task in queue if task not in ended]
        return True

    outcomes, queue, now, needs_selection, jobs = {}, [], 0, False, list(stream.jobs.itertuples())
    while len(outcomes) < len(jobs):
        for job in (job for job in jobs if job.submit == now):
            task = {
                "task_index": job.Index,
                "width": job.cpus,
                "work": job.request,
                "limit": job.limit,
                "running": False,
            }
            if can_serve_queue([*queue, task]):
                queue, needs_selection = [*queue, task], True
            else:
                outcomes[job.Index] = ("refused", now)
        outcomes |= {task["task_index"]: ("lost", now) for task in (select_tasks(queue) if needs_selection else [])}
        queue, now = [task for task in queue if task["task_index"] not in outcomes], now + 1
        ended, needs_selection = advance_one_second(
            queue, lambda task: jobs[task["task_index"]].request - jobs[task["task_index"]].run
        )
        outcomes |= {task["task_index"]: ("served", now) for task in ended}
        queue = [task for task in queue if task not in ended]
    return [outcomes[index] for index in range(len(jobs))]


@pytest.mark.parametrize("cost", [0, 2])
@pytest.mark.parametrize("name", HEURISTICS)
def test_heuristics_match_a_second_by_second_reference(name, cost):
    for seed in range(8):
        stream = fixtures.make_problem(seed)
        result = simulate(stream, name, checkpoint_cost=cost)
        fixtures.check_result(stream, result, cost)
        assert list(zip(get_outcomes(result), result.jobs["end"], strict=True)) == simulate_reference(
            stream, name, cost
        )


@pytest.mark.parametrize("name", [*HEURISTICS, "fullest-plan", "random:assisted=yes"])
def test_no_admitted_task_is_lost_when_run_times_equal_requests(name):
    for seed in range(24):
        stream, cost = fixtures.make_problem(seed, 200, 2 + seed, ends_early=False), seed % 3
        result = simulate(stream, name, checkpoint_cost=cost)
        assert result.metrics["lost_tasks"] == 0
        assert result.metrics["refused_tasks"] > 0
        if seed < 3:
            fixtures.check_result(stream, result, cost)


def test_early_completion_can_lose_admitted_task():
    tasks = [(0, 1, 4, 6, 4), (0, 2, 4, 6, 4), (0, 2, 2, 6, 2), (0, 1, 3, 4, 3)]
    assert get_outcomes(simulate(make_stream(2, *tasks))) == ["served"] * 4
    # Task 0 now ends at time 2. Task 1 then occupies both CPUs, and later reaches its limit together with task 3.
    assert get_outcomes(simulate(make_stream(2, (0, 1, 4, 6, 2), *tasks[1:]))) == ["served", "served", "served", "lost"]


def test_refused_arrival_does_not_trigger_selection():
    # At time 3 the waiting task has less slack, so a new selection would swap the two tasks.
    tasks = [(0, 1, 6, 5), (0, 1, 2, 7)]
    assert get_runs(simulate(make_stream(1, *tasks))) == [(0, 0, 6), (1, 6, 8)]
    result = simulate(make_stream(1, *tasks, (3, 1, 9, 0)))
    assert (get_outcomes(result)[2], get_runs(result)) == ("refused", [(0, 0, 6), (1, 6, 8)])
    assert get_runs(simulate(make_stream(1, *tasks, (3, 1, 1, 50))))[:2] == [(0, 0, 3), (1, 3, 5)]


def test_checkpoint_cost_increases_work_and_decreases_slack():
    stream = make_stream(1, (0, 1, 10, 5), (4, 1, 2, 0))
    assert get_runs(simulate(stream, checkpoint_cost=3)) == [(0, 0, 4), (1, 4, 6), (0, 6, 15)]
    assert get_outcomes(simulate(stream, checkpoint_cost=4)) == ["served", "refused"]
    assert get_outcomes(simulate(stream, "edf:admit=all", checkpoint_cost=4)) == ["lost", "served"]


def test_edf_interrupts_and_fcfs_blocks():
    stream = make_stream(2, (0, 1, 6, 9), (1, 2, 2, 9), (2, 1, 1, 20))
    assert get_runs(simulate(stream, "edf")) == [(0, 0, 1), (1, 1, 3), (0, 3, 8), (2, 3, 4)]
    assert get_runs(simulate(stream, "fcfs")) == [(0, 0, 6), (1, 6, 8), (2, 8, 9)]


@pytest.mark.parametrize("window", [1, 3])
@pytest.mark.parametrize("name", ["waiting-limit", "edf", "fcfs", "waiting-limit:admit=all", "edf:admit=all"])
def test_stepped_schedule_equals_simulate_with_paging_and_checkpoints(name, window):
    stream = fixtures.make_problem(window)
    env = SPEC.make_evaluation_env(stream, window=window, checkpoint_cost=1)
    record_episode(env, queuegym.make_agent(name, env))
    pd.testing.assert_frame_equal(env.result().schedule, simulate(stream, name, checkpoint_cost=1).schedule)


@pytest.mark.parametrize("assisted", [False, True])
@pytest.mark.parametrize("objective", ["work", "tasks"])
def test_rewards_sum_to_served_fraction_minus_penalty(objective, assisted):
    options = {"objective": objective, "loss_penalty": 2.5}
    for seed in range(4):
        stream = fixtures.make_problem(seed)
        env = SPEC.make_evaluation_env(stream, checkpoint_cost=2, assisted=assisted, **options)
        steps = record_episode(env, queuegym.make_agent(f"random:seed={seed}", env))
        fixtures.check_result(stream, env.result(), 2)
        tasks = env.result().jobs
        weight = tasks["cpus"] * tasks["run"] if objective == "work" else np.ones(len(tasks))
        value = tasks["outcome"].map({"served": 1.0, "refused": 0.0, "lost": -2.5}).astype(float)
        assert sum(step.reward for step in steps) == pytest.approx(np.average(value, weights=weight))
        assert SPEC.compute_loss(env.result().metrics, options) == pytest.approx(-np.average(value, weights=weight))
        assert all(np.frombuffer(step.observation, np.float32) in env.observation_space for step in steps)


def test_named_features_and_masks_match_worked_example():
    env = SPEC.make_evaluation_env(make_stream(4, (0, 3, 4, 2), (0, 2, 4, 0)), window=2)

    def step_env(*action):
        features = env.layout.view(env.step(env.layout.action(*action))[0])
        return features, {env.layout.describe(action)[:2] for action in np.flatnonzero(env.action_masks())}

    env.reset()
    features, legal_actions = step_env("admit")
    assert legal_actions == {("admit", None), ("refuse", None)}
    assert features["jobs"][["arriving", "urgent", "width"]].tolist() == [(1, 1, 0.5), (0, 0, 0.75)]
    assert features["global"][["arrival", "servable", "due_1"]].tolist() == (1, 0, 3 * 2 / 16)
    assert step_env("admit")[1] == {("start", 0), ("start", 1), ("pass", None)}
    features, legal_actions = step_env("start", 1)  # no other task fits, so time advances
    assert (get_outcomes(env.result()), legal_actions) == (["served", "lost"], {("pass", None)})


def test_assisted_env_admits_task_that_only_packed_plan_serves():
    # The paper's rule starts task 2, and at time 3 both other tasks have no slack. A packed plan avoids this.
    stream = make_stream(2, (0, 1, 1, 3), (0, 2, 1, 3), (0, 2, 3, 2))
    assert get_outcomes(simulate(stream)) == ["served", "served", "refused"]
    assert get_outcomes(simulate(stream, "fullest-plan")) == ["served"] * 3
    with pytest.raises(InputError, match="assisted=False"):
        queuegym.make_agent("waiting-limit", gym.make(ENV_ID, workload=stream, assisted=True))


def test_packed_rule_selects_urgent_task_and_max_value_subset():
    rng, task_count, cpus = np.random.default_rng(0), 7, 20
    machine = state.get_machine(state.allocate_state(1, np.zeros(0, state.TRACE_DTYPE), task_count, 0, cpus, 0)[0], 0)
    queue, select_tasks = machine.queue[:task_count], numba.njit(rules.select_tasks)
    subsets = np.array(list(itertools.product((0, 1), repeat=task_count)))
    for rule in [rules.PACKED_SHORT, rules.PACKED_EVEN, rules.PACKED_LONG] * 30:
        machine.state["queue_length"], queue["task_index"], queue["width"] = (
            task_count,
            range(task_count),
            rng.integers(1, 12, task_count),
        )
        queue["remaining_work"], queue["slack"] = (
            rng.integers(1, 100, task_count),
            [0, *rng.integers(1, 100, task_count - 1)],
        )
        select_tasks(machine, rule)
        assert (queue["task_index"][0], queue["selected"][0]) == (0, True)
        assert queue["selected"] @ queue["width"] <= cpus
        value = queue["width"][1:] / queue["rank"][1:]
        allowed = subsets[(subsets[:, 0] == 1) & (subsets @ queue["width"] <= cpus)]
        assert queue["selected"][1:] @ value == pytest.approx((allowed[:, 1:] @ value).max())


def test_truncated_schedule_raises_with_required_runs_per_task():
    stream = fixtures.make_problem(0)
    with pytest.raises(InputError, match="runs_per_task=1"):
        _ = simulate(stream, "random", runs_per_task=0).schedule
    fixtures.check_result(stream, simulate(stream, "random", runs_per_task=1))


def test_limits_of_log_are_derived_from_requests():
    log = make_workload(1, (0, 50, 100, 1), (10, 20, 30, 1))
    assert simulate(log).jobs["limit"].tolist() == [100, 30]
    assert simulate(log, limit_factor=0.25, limit_base="1min").jobs["limit"].tolist() == [85, 67]
    # The first job ends at 50, within the second job's limit, but admission uses its request of 100.
    assert get_outcomes(simulate(log, "fcfs", limit_factor=2)) == ["served", "refused"]
    assert get_outcomes(simulate(log, "fcfs:admit=all", limit_factor=2)) == ["served", "served"]


def test_real_log_gives_a_valid_schedule(load_real_log):
    log = load_real_log("KTH-SP2")
    result = simulate(log)
    fixtures.check_result(log, result)
    assert result.metrics["served_work_share"] > simulate(log, "fcfs").metrics["served_work_share"]


def test_simulate_infers_env_from_stream_or_agent_name():
    assert "outcome" in queuegym.simulate(fixtures.make_problem(0), "fcfs").jobs
    assert "outcome" in queuegym.simulate(make_workload(1, (0, 5, 5, 1)), "waiting-limit").jobs
    assert "outcome" not in queuegym.simulate(make_workload(1, (0, 5, 5, 1)), "fcfs").jobs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "wrok"}, "Did you mean 'work'"),
        ({"loss_penalty": 0}, "loss_penalty must be a number above 0"),
        ({"checkpoint_cost": -1}, "checkpoint_cost must be a duration"),
        ({"limit_factor": -1}, "limit_factor must be a number from 0"),
        ({"limit_factor": 2}, "has its own waiting limits"),
        ({"assisted": "maybe"}, "assisted must be True or False"),
        ({"cpus": 9}, "has 8 CPUs, but cpus=9"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(InputError, match=message):
        gym.make(ENV_ID, workload=fixtures.make_problem(0), **options)


def test_compare_uses_test_split_after_training_on_table(tmp_path):
    table, directory = tmp_path / "tasks.csv", tmp_path / "agent"
    tasks = queuegym.generate_tasks(600, cpus=8).jobs
    tasks[["submit", "cpus", "request", "limit"]].to_csv(table, index=False)
    common_arguments = table, "--env", "preemptive", "--cpus", 8
    train_process = run_command(
        "train", *common_arguments, "--steps", 1, "--out", directory, "--set", "checkpoint_cost=5min"
    )
    assert train_process.returncode == 0, train_process.stderr
    compare_process = run_command("compare", *common_arguments, "--agents", f"waiting-limit,{directory}", "--json")
    assert "Using the test split" in compare_process.stderr
    metrics = json.loads(compare_process.stdout)
    test_split = queuegym.load_tasks(table, 8).split("test")
    assert metrics["waiting-limit"]["served_work"] == simulate(test_split, checkpoint_cost=300).metrics["served_work"]
    assert metrics[str(directory)]["served_tasks"] + metrics[str(directory)]["refused_tasks"] == len(test_split)

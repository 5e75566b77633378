"""The mapping simulator and Mapping-v0, tested on small worked examples."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import queuegym
from queuegym import InputError, simulate
from queuegym.evaluation.problems import get_problem_spec
from queuegym.mapping.generator import sample_etc, with_qos
from queuegym.mapping.instance import Instance, Qos

from helpers import record_episode
from problems import mapping as fixtures

INF = np.inf
SPEC = get_problem_spec("mapping")


def simulate_schedule(instance, agent, **options):
    """Return (machine, start, end) per task."""
    return list(simulate(instance, agent, **options).jobs[["machine", "start", "end"]].itertuples(False, None))


def make_reset_env(instance, **options):
    env = SPEC.make_evaluation_env(instance, **options)
    return env, env.reset(seed=0)[0]


def get_legal_actions(env):
    return [env.layout.describe(action) for action in np.flatnonzero(env.action_masks())]


def test_mapping_event_remaps_queued_tasks():
    # Task 1 is queued after task 0. At time 1, task 2 is mapped first, so task 1 moves to machine 1 (1 + 10 < 7 + 5).
    instance = Instance([[4, 20], [5, 10], [3, 30]], arrivals=[0, 0, 1])
    assert simulate_schedule(instance, "min-min") == [(0, 0, 4), (1, 1, 11), (0, 4, 7)]
    assert simulate_schedule(instance, "earliest-first") == [(0, 0, 4), (0, 4, 9), (0, 9, 12)]


def test_with_an_interval_tasks_wait_for_the_next_event():
    instance = Instance([[2], [1], [1]], arrivals=[1, 4, 10])
    assert simulate_schedule(instance, "min-min", interval=5) == [(0, 6, 8), (0, 5, 6), (0, 10, 11)]


def test_periodic_event_remaps_task_to_machine_that_finished_early():
    # Task 2 would end at 13 on machine 0. Machine 1 is idle from 3 instead of 11, and the next event is at 4.
    etc = [[6, 99], [99, 11], [7, 7]]
    instance = Instance(etc, actual=[[6, 99], [99, 3], [7, 7]])
    assert simulate_schedule(instance, "earliest-first", interval=2)[2] == (0, 6, 13)
    assert simulate_schedule(instance, "fcfs", interval=2)[2] == (1, 4, 11)
    assert simulate_schedule(instance, "fcfs")[2] == (0, 6, 13)


@pytest.mark.parametrize("mode", ["batch", "immediate"])
def test_tasks_of_offline_machine_are_remapped(mode):
    # When machine 0 goes offline at time 3, task 0 has finished, task 1 is running and task 2 is queued.
    instance = Instance([[2, 50], [2, 10], [2, 20]], changes=[(3, 0, 0)])
    assert simulate_schedule(instance, "earliest-first", mode=mode) == [(0, 0, 2), (1, 3, 13), (1, 13, 33)]
    assert simulate(instance, "earliest-first", mode=mode).jobs["restarts"].tolist() == [0, 1, 0]


def test_task_waits_until_its_only_eligible_machine_is_online():
    instance = Instance([[INF, 2], [3, 1]], changes=[(0, 1, 0), (7, 1, 1)])
    assert simulate_schedule(instance, "min-min") == [(1, 7, 9), (0, 0, 3)]


def test_rate_change_scales_remaining_time():
    # 4 of the 10 units of work are complete at time 4, 6 at time 8, and all at time 12.
    instance = Instance([[10], [1]], changes=[(4, 0, 0.5), (8, 0, 1)])
    assert simulate_schedule(instance, "earliest-first") == [(0, 0, 12), (0, 12, 13)]


def test_metrics_match_worked_example():
    qos = Qos(price=[2, 1], machine_ram=[8, 8], budget=[8, 5, 99], ram=[1, 1, 1], deadline=[4, 99, 3])
    result = simulate(Instance([[4, 9], [9, 6], [2, 9]], arrivals=[0, 0, 2], qos=qos), "earliest-first")
    assert result.jobs["met"].tolist() == [True, False, False]  # exactly at deadline, over budget, past deadline
    expected = {"makespan": 6, "flow_time": 14 / 3, "max_flow_time": 6, "mean_wait": 2 / 3, "utilization": 1}
    assert result.metrics == pytest.approx(expected | {"restarts": 0, "cost": 18, "requirements_met": 1 / 3})


def test_mask_excludes_infinite_time_insufficient_ram_and_offline_machines():
    qos = Qos(price=[1] * 4, machine_ram=[8, 2, 8, 8], budget=[9], ram=[4], deadline=[9])
    env, _ = make_reset_env(Instance([[INF, 1, 1, 1]], changes=[(0, 2, 0)], qos=qos))
    assert get_legal_actions(env) == [("map", 0, 3)]


@pytest.mark.parametrize(("budget", "machines"), [(4, [1]), (0.1, [0, 1, 2])])
def test_require_qos_masks_by_equation_1_unless_no_machine_passes(budget, machines):
    qos = Qos(price=[4, 1, 4], machine_ram=[1, 1, 1], budget=[budget], ram=[1], deadline=[2])
    env, _ = make_reset_env(Instance([[2, 2, 2]], qos=qos), require_qos=True)
    assert get_legal_actions(env) == [("map", 0, machine) for machine in machines]


def test_pages_are_sorted_longest_first_and_reset_after_assignment():
    env, _ = make_reset_env(Instance([[1], [5], [3], [4], [2]]), window=2)
    for _ in range(2):
        env.step(env.layout.action("next"))
    assert get_legal_actions(env) == [("map", 0, 0)]
    for _ in range(5):
        env.step(0)
    assert env.result().jobs["end"].tolist() == [1, 6, 13, 10, 15]


def test_immediate_mode_exposes_only_oldest_task_and_rejects_batch_heuristics():
    env, _ = make_reset_env(Instance([[1, 1], [5, 5], [3, 3]], arrivals=[0, 0, 0.5]), mode="immediate")
    for _ in range(3):
        assert get_legal_actions(env) == [("map", 0, 0), ("map", 0, 1)]
        env.step(0)
    assert env.result().jobs["end"].tolist() == [1, 6, 9]
    with pytest.raises(InputError, match="immediate mode would change"):
        queuegym.make_agent("min-min", env)


def test_reset_clears_tasks_of_previous_episode():
    env = SPEC.make_evaluation_env(Instance([[1], [5]], arrivals=[0, 9]))
    record_episode(env, queuegym.make_agent("met", env))
    env.reset()
    system = env.simulator.get_episode(0).system
    assert (system.etc.tolist(), system.tasks["arrival"].tolist()) == ([[1], [0]], [0, 0])


def test_named_observation_features_match_worked_example():
    env, observation = make_reset_env(Instance([[2, 8, INF], [1, 1, 1]]))
    features = env.layout.view(observation)
    assert features["jobs"]["present"].tolist() == [1, 1, 0, 0]
    assert features["placements"]["speed"][0].tolist() == [1, 0.25, 0]
    assert features["sites"]["price"][0] > features["sites"]["price"][1]


def test_observations_do_not_depend_on_the_unit_of_time():
    instance = queuegym.generate_etc("s_hihi", 40, 4)
    envs = [SPEC.make_evaluation_env(replace(instance, etc=instance.etc * unit)) for unit in (1, 2**-20)]
    first_observations, second_observations = (
        [step.observation for step in record_episode(env, queuegym.make_agent("random", env))] for env in envs
    )
    assert first_observations == second_observations


OPTIONS = [
    {"objective": "flow_time"},
    {"objective": "qos", "require_qos": True},
    {"mode": "immediate"},
    {"interval": 7, "window": 1},
    {"interval": 0.1, "objective": "flow_time"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("seed", [1, 3, 5])
def test_rewards_sum_to_the_objective_under_every_option(options, seed):
    instance = fixtures.make_problem(seed)
    env = SPEC.make_evaluation_env(instance, **options)
    agent = queuegym.make_agent("random", env)
    for _ in range(2):  # the second episode checks that reset clears all state
        steps = record_episode(env, agent)
        fixtures.check_result(instance, env.result())
        assert -sum(step.reward for step in steps) == pytest.approx(SPEC.compute_loss(env.result().metrics, options))
        assert all(np.frombuffer(step.observation, np.float32) in env.observation_space for step in steps)


def test_shaped_return_decreases_linearly_with_makespan():
    env, returns, makespans = SPEC.make_evaluation_env(queuegym.generate_etc(tasks=30), shaped=True, window=30), [], []
    for name in ("min-min", "max-min", "met"):
        returns.append(sum(step.reward for step in record_episode(env, queuegym.make_agent(name, env))))
        makespans.append(env.result().metrics["makespan"])
    slopes = np.diff(returns) / np.diff(makespans)
    assert slopes[0] < 0
    assert slopes[0] == pytest.approx(slopes[1])


@pytest.mark.parametrize("name", queuegym.list_agents("mapping"))
def test_zero_run_times_give_valid_schedules_and_observations(name):
    for etc in (np.zeros((70, 3)), np.random.default_rng(0).integers(0, 2, (70, 3))):
        instance = Instance(etc, arrivals=np.arange(70) // 65)
        env = SPEC.make_evaluation_env(instance)
        steps = record_episode(env, queuegym.make_agent(name, env))
        fixtures.check_result(instance, env.result())
        assert all(np.frombuffer(step.observation, np.float32) in env.observation_space for step in steps)


def test_sampler_generates_distinct_instance_per_sub_environment():
    envs = gym.make_vec("queuegym/Mapping-v0", 2, workload=lambda rng: with_qos(sample_etc(rng, 6, 2)))
    envs.reset(seed=0)
    for _ in range(6):
        envs.step([0, 0])
    results = [envs.result(env_index) for env_index in range(2)]
    assert not np.array_equal(results[0].instance.etc, results[1].instance.etc)
    for result in results:
        fixtures.check_result(result.instance, result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "imediate"}, "Did you mean 'immediate'"),
        ({"objective": "qos"}, "no quality-of-service data"),
        ({"interval": 0}, "above 0"),
        ({"interval": 3, "mode": "immediate"}, "Omit interval"),
        ({"window": 0}, "window"),
        ({"workload": lambda rng: rng.random((3, 2))}, "must return an Instance"),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(InputError, match=message):
        gym.make("queuegym/Mapping-v0", **options)

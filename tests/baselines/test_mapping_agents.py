"""The mapping heuristics, tested against worked examples, reference implementations and published instances."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import queuegym
from queuegym import InputError, generate_etc, simulate
from queuegym.baselines.mapping.mapper import Mapper, Plan
from queuegym.baselines.mapping.strategies import STRATEGIES
from queuegym.baselines.mapping.wqaco import apply_global_update, apply_local_update
from queuegym.evaluation.problems import get_problem_spec
from queuegym.experiments import mapping as experiments
from queuegym.experiments.base import ExperimentConfig
from queuegym.mapping import bound
from queuegym.mapping.generator import ETC_CLASSES, generate_by_rates, with_qos
from queuegym.mapping.instance import Instance, Qos
from queuegym.mapping.qos import compute_satisfaction

from helpers import record_episode, run_command
from problems import mapping as fixtures

SPEC = get_problem_spec("mapping")


def simulate_assignments(instance, agent, **options):
    """Return (machine, end) per task."""
    return list(simulate(instance, agent, **options).jobs[["machine", "end"]].itertuples(False, None))


def simulate_makespan(instance, agent):
    return simulate(instance, agent).metrics["makespan"]


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ("met", [(0, 3), (0, 5), (0, 11)]),
        ("lightest-loaded", [(0, 3), (1, 9), (0, 9)]),
        ("fcfs", [(0, 3), (1, 9), (0, 9)]),
        ("earliest-first", [(0, 3), (0, 5), (1, 8)]),
        ("min-min", [(1, 4), (0, 2), (0, 8)]),
        ("max-min", [(1, 4), (0, 8), (0, 6)]),
        ("sufferage", [(1, 4), (0, 2), (0, 8)]),
    ],
)
def test_strategy_matches_worked_example(agent, expected):
    assert simulate_assignments(Instance([[3, 4], [2, 9], [6, 8]]), agent) == expected


def run_reference_algorithm_1(etc, metric):
    ready_times, unmapped, assignments = np.zeros(etc.shape[1]), list(range(len(etc))), {}
    while unmapped:
        task = min(unmapped, key=lambda task: metric(np.sort(ready_times + etc[task])))
        machine = (ready_times + etc[task]).argmin()
        ready_times[machine] += etc[task, machine]
        assignments[task] = machine, ready_times[machine]
        unmapped.remove(task)
    return [assignments[task] for task in range(len(etc))]


REFERENCE_METRICS = {
    "min-min": lambda completions: completions[0],
    "max-min": lambda completions: -completions[0],
    "sufferage": lambda completions: completions[0] - completions[1],
}


@pytest.mark.parametrize("agent", REFERENCE_METRICS)
@pytest.mark.parametrize("task_count", [1, 20, 90])
def test_batch_rule_matches_reference_with_ties_and_ineligible_machines(agent, task_count):
    for seed in range(4):
        etc = fixtures.make_problem(seed, task_count).etc
        assert simulate_assignments(Instance(etc), agent) == run_reference_algorithm_1(etc, REFERENCE_METRICS[agent])


@pytest.mark.parametrize(
    "rule",
    [lambda best, second, times: best - times.max(), lambda best, second, times: best - pd.Series(times).max()],
    ids=["compiled", "plain Python"],
)
def test_user_rule_receives_all_completion_times(rule):
    etc = generate_etc(tasks=30, machines=4).etc
    assert simulate_assignments(Instance(etc), rule) == run_reference_algorithm_1(
        etc, lambda completions: completions[0] - completions[-1]
    )


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda task: 0, "three arguments"),
        (lambda best, second, times: second - times.max(), "NaN"),
        (lambda best, second, times: times[2], "IndexError"),
        (lambda best, second, times: times.missing_attribute, "AttributeError"),
    ],
)
def test_invalid_user_rule_raises(rule, message):
    with pytest.raises(InputError, match=message):
        simulate(Instance([[1, 1], [1, np.inf]]), rule)


USER_RULES_SOURCE = """
from queuegym.baselines.mapping.mapper import Mapper, Plan

def regret(best, second, completions):
    return best - second

class Fastest(Mapper):
    def plan(self, batch):
        return Plan(range(len(batch.times)), batch.times.argmin(axis=1))
"""


def test_compare_command_loads_user_rule_and_mapper_by_name(tmp_path):
    (tmp_path / "rules.py").write_text(USER_RULES_SOURCE)
    equivalent_agents = {"rules.py:regret:reads=2": "sufferage", "rules.py:Fastest": "met"}
    compare_process = run_command(
        "compare", "--env", "mapping", "--agents", ",".join(equivalent_agents), "--json", cwd=tmp_path
    )
    assert compare_process.returncode == 0, compare_process.stderr
    for user_agent, metrics in json.loads(compare_process.stdout).items():
        assert metrics["makespan"] == simulate_makespan(generate_etc(), equivalent_agents.pop(user_agent))
    assert not equivalent_agents


@pytest.mark.parametrize("plan", [([0, 0], [0, 0]), ([0], [0]), ([0, 1], [0, 2]), ([0, 1], [0, 1]), ([-1, 0], [0, 0])])
def test_invalid_user_plan_raises(plan):
    class FixedMapper(Mapper):
        def plan(self, batch):
            return Plan(*plan)

    with pytest.raises(InputError, match="each task once"):
        simulate(Instance([[1, 1], [1, np.inf]]), FixedMapper())


def test_braun_instances_match_the_reference(data_directory):
    reference = pd.read_csv(data_directory / "etc" / "reference.csv", index_col=0)
    assert len(reference) > len(ETC_CLASSES)
    for name, expected in reference.iterrows():
        instance = queuegym.load_etc(next((data_directory / "etc").glob(f"{name}*")))
        actual = (
            simulate_makespan(instance, "min-min"),
            simulate_makespan(instance, "max-min"),
            bound.lower_bound(instance),
        )
        assert actual == pytest.approx(expected[["min_min", "max_min", "lp_bound"]].tolist(), abs=0.006, rel=0)


@pytest.mark.parametrize("seed", range(5))
def test_local_search_finds_the_optimum_of_a_tiny_instance(seed):
    instance = generate_etc(ETC_CLASSES[2 * seed], 7, 3, seed)
    choices = np.array(list(itertools.product(range(3), repeat=7)))
    optimum = ((choices[:, :, None] == range(3)) * instance.etc).sum(axis=1).max(axis=1).min()
    assert simulate_makespan(instance, "local-search") == pytest.approx(optimum)


@pytest.mark.parametrize("etc_class", ["c_hihi", "i_hilo", "s_lolo"])
def test_local_search_is_within_two_percent_of_bound_with_small_budget(etc_class):
    instance = generate_etc(etc_class, seed=7)
    assert simulate_makespan(instance, "local-search:chains=2000000") < 1.02 * bound.lower_bound(instance)


def test_wqaco_equations_match_worked_example():
    task = np.rec.fromrecords([(1, 12, 2, 9)], names="arrival,budget,ram,deadline")[0]
    machine = np.rec.fromrecords([(3, 8)], names="price,ram")[0]
    assert compute_satisfaction(task, machine, 2, 4) == 0.5 * 12 / 6 + 0.25 * 8 / 2 + 0.25 * 9 / 3 == 2.75
    assert apply_local_update(2.75, 0.2, 4) == pytest.approx(2.2 + 0.05)
    assert apply_global_update(2.75, 0.2, 2) == pytest.approx(1.1)


def make_priced_instance(etc, budgets):
    """Return an instance with prices of 1 and only budgets, so that pheromone = 0.5 + 0.5 * budget / time."""
    task_count, machine_count = np.shape(etc)
    return Instance(
        etc, qos=Qos([1] * machine_count, [1] * machine_count, budgets, [1] * task_count, [np.inf] * task_count)
    )


def test_wqaco_selects_max_pheromone_and_diverts_from_busy_machine():
    # Pheromones are [[2.5, 1.5], [4.5, 1.5]]. Task 1 goes to machine 0, whose 2.5 decays to 2.3 and stays the maximum.
    instance = make_priced_instance([[2, 4], [1, 4]], [8, 8])
    assert simulate_assignments(instance, "wqaco") == [(1, 4), (0, 1)]
    assert simulate_assignments(instance, "wqaco:divert=no") == [(0, 3), (0, 1)]


def test_wqaco_local_update_changes_next_assignment():
    # Pheromones are [[2.5, 1.5], [4.5, 1.5]]. After task 1, 2.5 decays to 0.4 * 2.5 + 0.6 / 2 = 1.3, below 1.5.
    assert simulate_assignments(make_priced_instance([[2, 4], [1, 4]], [8, 8]), "wqaco:divert=no:evaporation=0.6") == [
        (1, 4),
        (0, 1),
    ]


def test_wqaco_global_update_prefers_machine_with_smaller_backlog():
    # After tasks 0 and 1, the ready times are 3 and 1. Task 2's pheromones become 2.5 / 1.5 and 1.5 / 0.5.
    instance = make_priced_instance([[3, 999], [999, 1], [2, 4]], [90, 20, 8])
    assert simulate_assignments(instance, "wqaco") == [(0, 3), (1, 1), (1, 5)]


def test_wqaco_skips_machine_failing_equation_1_and_maps_unsatisfied_tasks_last():
    # Task 1 scores 0.9 on the idle machine, so it queues. No machine satisfies task 2, so earliest-first maps it.
    instance = make_priced_instance([[1, 99], [2, 5], [6, 7]], [9, 4, 1])
    assert simulate_assignments(instance, "wqaco") == [(0, 1), (0, 3), (1, 7)]


def test_pools_use_summed_rates_then_map_locally():
    # A task's time is 2 on pool 0 and 3 on pool 1, so pool 0 receives tasks 0 and 2.
    instance = Instance([[4, 4, 3, np.inf]] * 3)
    assert simulate_assignments(instance, "pools:size=2") == [(0, 4), (2, 3), (1, 4)]


def test_single_pool_equals_local_strategy_and_size_one_equals_top_strategy():
    instance = fixtures.make_problem(0)
    assert simulate_assignments(instance, "pools:size=4:local=max-min") == simulate_assignments(instance, "max-min")
    rounded_instance = replace(
        instance, etc=2 ** np.ceil(np.log2(instance.etc))
    )  # powers of two have exact reciprocals
    assert simulate_assignments(rounded_instance, "pools:size=1:local=met", mode="immediate") == simulate_assignments(
        rounded_instance, "earliest-first"
    )


def test_adaptive_outperforms_every_strategy_on_mixed_phases():
    phases = [
        generate_etc("c_lolo", 60, 8).etc,
        generate_by_rates(16, 8, mean_size=3000).etc,
        generate_etc("i_lolo", 80, 8).etc,
    ]
    lengths = [bound.lower_bound(Instance(etc)) for etc in phases]
    instance = Instance(np.vstack(phases), np.repeat(np.cumsum([0, *lengths[:-1]]), [len(etc) for etc in phases]))
    assert len({min(STRATEGIES, key=lambda name, etc=etc: simulate_makespan(etc, name)) for etc in phases}) > 1
    assert simulate_makespan(instance, "adaptive") < min(simulate_makespan(instance, name) for name in STRATEGIES)


def test_adaptive_plan_depends_on_objective():
    instance = Instance([[1, 1]] * 4 + [[4, 4]])
    assert [end for _, end in simulate_assignments(instance, "adaptive")] == [1, 2, 3, 4, 4]
    assert [end for _, end in simulate_assignments(instance, "adaptive:objective=flow_time")] == [1, 1, 2, 2, 6]


@pytest.mark.parametrize("name", queuegym.list_agents("mapping"))
def test_simulate_equals_step_with_timed_events(name):
    instance = with_qos(fixtures.make_problem(2), "tight")
    env = SPEC.make_evaluation_env(instance, interval=5)
    record_episode(env, queuegym.make_agent(name, env))
    fixtures.check_result(instance, env.result())
    pd.testing.assert_frame_equal(env.result().jobs, simulate(instance, name, interval=5).jobs)


def test_agent_returns_legal_actions_after_external_actions():
    env, rng = SPEC.make_evaluation_env(fixtures.make_problem(0), window=1), np.random.default_rng(0)
    agent, (observation, _), terminated = queuegym.make_agent("min-min", env), env.reset(seed=0), False
    while not terminated:
        action, mask = agent.act(observation), env.action_masks()
        assert mask[action]
        observation, _, terminated, _, _ = env.step(action if rng.random() < 0.5 else rng.choice(mask.nonzero()[0]))
    fixtures.check_result(fixtures.make_problem(0), env.result())


def test_compare_uses_test_split_after_training_on_file(tmp_path):
    path, agent = tmp_path / "times.csv", tmp_path / "agent"
    instance = generate_etc(tasks=60, machines=3)
    np.savetxt(path, instance.etc, delimiter=",")
    train_process = run_command("train", path, "--env", "mapping", "--steps", 4096, "--out", agent)
    assert train_process.returncode == 0, train_process.stderr
    compare_process = run_command("compare", path, "--env", "mapping", "--agents", f"min-min,{agent}", "--json")
    assert "Using the test split" in compare_process.stderr
    metrics, test_split = json.loads(compare_process.stdout), Instance(instance.etc[42:])
    assert metrics["min-min"]["makespan"] == pytest.approx(simulate_makespan(test_split, "min-min"))
    assert metrics[str(agent)]["lp_bound"] == pytest.approx(bound.lower_bound(test_split))


def test_experiment_tables_match_simulate(monkeypatch):
    monkeypatch.setattr(experiments, "TASK_COUNT", 30)
    result = experiments.run_heuristics_experiment(ExperimentConfig(quick=True))
    makespans = [
        simulate_makespan(experiments._make_trial_instance("uniform", "poisson", 4, seed), "max-min")
        for seed in range(2)
    ]
    assert result.tables["Figure 2, uniform sizes: mean makespan"].loc[4, "max-min"] == pytest.approx(
        np.mean(makespans)
    )
    assert len(result.figures["figures"]().axes) == len(result.tables)
    table = experiments.run_wqaco_experiment(ExperimentConfig(quick=True)).tables[
        "Makespan, tight requirements, 128 tasks"
    ]
    assert table.loc["s_lohi", "wqaco"] == simulate_makespan(with_qos(generate_etc("s_lohi", 128), "tight"), "wqaco")

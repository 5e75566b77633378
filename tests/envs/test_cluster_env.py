"""Cluster-v0's actions, options, observation and reward."""

import gymnasium as gym
import numpy as np
import pytest

import queuegym
from queuegym import InputError, Site
from queuegym.batch.state import HELD, RESERVED, RUNNING
from queuegym.envs.cluster.reward import OBJECTIVES, compute_objective_value
from queuegym.envs.layout import scale_logarithmically

from helpers import make_evaluation_env, make_random_workload, make_workload, record_episode, simulate_start_times
from problems.grid import SITES

# On 4 CPUs: a job that ends before its request, a 4-CPU job, and a 1-CPU job that would delay the 4-CPU job.
THREE_JOBS = make_workload(4, (0, 50, 100, 3), (0, 10, 10, 4), (0, 200, 200, 1))
TWO_SITES = [Site("slow", 8, 0.7, peak_price=2), Site("fast", 5, 1.5, peak_price=3)]


def get_legal_actions(env):
    layout = env.unwrapped.layout
    descriptions = map(layout.describe, np.flatnonzero(env.unwrapped.action_masks()))
    return {verb if slot is None else f"{verb} {slot}" for verb, slot, _ in descriptions}


def apply_actions(env, *descriptions):
    for description in descriptions:
        verb, *slot = description.split()
        assert description in get_legal_actions(env)
        outcome = env.step(env.unwrapped.layout.action(verb, *map(int, slot)))
    return outcome


def test_pass_is_masked_when_no_event_is_pending():
    env = make_evaluation_env(THREE_JOBS)
    assert get_legal_actions(env) == {"start 0", "start 1", "start 2"}
    apply_actions(env, "start 0")
    assert get_legal_actions(env) == {"hold 0", "reserve 0", "start 1", "pass"}


def test_hold_blocks_other_jobs_and_expires_when_time_advances():
    env = make_evaluation_env(THREE_JOBS)
    apply_actions(env, "start 0", "hold 0")
    assert get_legal_actions(env) == {"reserve 1", "pass"}
    assert apply_actions(env, "pass")[4]["time"] == 50
    assert get_legal_actions(env) == {"start 0", "start 1"}


def test_reserved_job_starts_automatically_at_its_reserved_time():
    env = make_evaluation_env(THREE_JOBS)
    *_, info = apply_actions(env, "start 0", "reserve 0", "reserve 1")
    assert info["time"] == 50  # there was no other decision point at time 0
    assert get_legal_actions(env) == {"start 0", "pass"}
    assert apply_actions(env, "pass")[2]
    assert env.unwrapped.result().jobs["start"].tolist() == [0, 100, 110]


def test_reserve_advances_a_reservation_after_an_early_completion():
    env = make_evaluation_env(THREE_JOBS)
    apply_actions(env, "start 0", "reserve 0", "reserve 1", "start 0")
    assert get_legal_actions(env) == {"reserve 0", "pass"}
    apply_actions(env, "reserve 0")
    assert env.unwrapped.result().jobs["start"].tolist() == [0, 50, 60]


def test_paging_skips_pages_without_a_legal_action():
    env = make_evaluation_env(
        make_workload(3, (0, 9, 9, 2), *[(0, 9, 9, 3)] * 4, (0, 9, 9, 1)), window=2, reservation_depth=0
    )
    observation, *_ = apply_actions(env, "start 0")
    assert get_legal_actions(env) == {"start 0", "pass"}
    features = env.unwrapped.layout.view(observation)
    assert features["global"]["jobs_before_page"] == pytest.approx(scale_logarithmically(4))
    assert features["jobs"]["present"].tolist() == [1, 0]


def test_work_conserving_masks_pass_only_on_the_last_page():
    env = make_evaluation_env(
        make_workload(4, (0, 9, 9, 1), (0, 9, 9, 1), (99, 9, 9, 1)), window=1, work_conserving=True
    )
    assert apply_actions(env, "pass")[4]["time"] == 0
    assert get_legal_actions(env) == {"start 0"}


def test_reservation_depth_limits_holds_and_reservations():
    env = make_evaluation_env(THREE_JOBS, reservation_depth=1)
    assert apply_actions(env, "start 0", "hold 0")[4]["time"] == 50


def test_starving_jobs_start_first_and_the_next_gets_a_hold():
    workload = make_workload(4, (0, 50, 50, 4), (1, 30, 30, 2), (2, 30, 30, 4), (45, 99, 99, 2), (46, 9, 9, 2))
    env = make_evaluation_env(workload, starvation_limit=40, reservation_depth=0)
    observation, *_, info = apply_actions(env, "start 0")
    assert info["time"] == 50
    assert env.unwrapped.layout.view(observation)["jobs"]["held"][:3].tolist() == [1, 0, 0]
    assert get_legal_actions(env) == {"start 2", "pass"}


def test_masked_action_starts_the_first_startable_job():
    env = make_evaluation_env(THREE_JOBS)
    assert env.step(env.unwrapped.layout.action("hold", 5))[4]["masked_actions"] == 1
    assert get_legal_actions(env) == {"hold 0", "reserve 0", "start 1", "pass"}


def test_layout_view_returns_named_features():
    workload = make_workload(4, (0, 60, 600, 1, 7), (100, 5000, 7200, 3, 8), (100, 10, 900, 2, 7))
    env = make_evaluation_env(workload)
    observation, *_ = apply_actions(env, "start 0", "start 0")
    features = env.unwrapped.layout.view(observation)
    job, site = features["jobs"][0], features["sites"][0]
    assert (job["present"], job["wait"], job["width"]) == (1, 0, 0.5)
    assert job["request"] == pytest.approx(np.log2(901) / 24, abs=0.004)
    assert job["user_last_run"] == pytest.approx(scale_logarithmically(60))
    assert (job["user_accuracy"], job["user_brevity"]) == pytest.approx((0.1, 1 / 6))
    assert features["placements"][0, 0].tolist() == pytest.approx((0, scale_logarithmically(7200)))
    assert (site["free"], site["free_1h"], site["free_4h"]) == (0.25, 0.25, 1)
    assert env.unwrapped.layout.view(np.stack([observation] * 3))["jobs"]["wait"].shape == (3, 16)


def test_user_features_use_only_finished_history_jobs():
    workload = make_workload(4, (0, 60, 600, 1, 7), (10, 500, 600, 1, 7), (100, 10, 900, 2, 7))
    env = gym.make("queuegym/Cluster-v0", workload=workload[2:])
    features = env.unwrapped.layout.view(env.reset()[0])
    assert features["jobs"]["user_last_run"][0] == pytest.approx(scale_logarithmically(60))


def test_episode_is_a_seeded_slice_of_consecutive_jobs():
    workload = make_random_workload(0, job_count=200)
    env = gym.make("queuegym/Cluster-v0", workload=workload, episode_jobs=20)
    assert len({env.reset(seed=seed)[1]["time"] for seed in range(5)}) > 1
    assert env.reset(options={"first_job": 180})[1]["time"] == workload.jobs["submit"][180]
    record_episode(env, queuegym.make_agent("easy", env))
    jobs = env.unwrapped.result().jobs
    first_job = jobs["job_id"][0] - 1
    assert jobs["start"].tolist() == simulate_start_times(workload[first_job : first_job + 20], "easy")


def compute_legal_actions(cluster, job, sites, options):
    """Yield the legal (verb, site) pairs for `job`, computed from an array of the free CPU count at each second."""
    now, jobs = cluster.state["now"][0], cluster.jobs[: cluster.state["arrived_count"][0]]
    is_reserved = np.isin(jobs["status"], (HELD, RESERVED))

    def find_earliest_start(job, site):
        free_cpus = np.full(3000, sites[site].cpus)
        for other in np.flatnonzero((is_reserved | (jobs["status"] == RUNNING)) & (jobs["site"] == site)):
            start_offset = jobs["start"][other] - now
            if other != job:
                free_cpus[
                    max(start_offset, 0) : start_offset + sites[site].scale_durations(jobs["request"][other])
                ] -= jobs["cpus"][other]
        min_free_cpus = np.lib.stride_tricks.sliding_window_view(
            free_cpus, sites[site].scale_durations(jobs["request"][job])
        ).min(axis=1)
        return now + np.argmax(min_free_cpus >= jobs["cpus"][job]) if sites[site].cpus >= jobs["cpus"][job] else None

    other_jobs = [other for other in np.flatnonzero(jobs["status"] < RUNNING) if other != job]
    can_reserve = is_reserved.sum() < options.get("reservation_depth", np.inf)
    for site in range(len(sites)):
        start = find_earliest_start(job, site)
        if start == now:
            yield "start", site
        elif start is not None and (start < jobs["start"][job] if is_reserved[job] else can_reserve):
            yield "reserve", site
            if not is_reserved[job] and any(
                find_earliest_start(other, other_site) == now
                for other in other_jobs
                for other_site in range(len(sites))
            ):
                yield "hold", site


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"reservation_depth": 2}, {"sites": TWO_SITES}])
def test_action_masks_match_reference_implementation(seed, options):
    env = make_evaluation_env(make_random_workload(seed, job_count=25), window=25, **options).unwrapped
    agent, terminated = queuegym.make_agent(f"random:seed={seed}", env), False
    episode, sites = env.simulator.get_episode(0), env.simulator.scenario.sites
    while not terminated:
        expected = {
            env.layout.action(verb, slot, site)
            for slot, job in enumerate(episode.page.jobs)
            if job >= 0
            for verb, site in compute_legal_actions(episode.cluster, job, sites, options)
        }
        assert set(np.flatnonzero(env.action_masks()[:-1])) == expected
        terminated = env.step(agent.act(np.empty(0)))[2]


@pytest.mark.parametrize("seed", range(60))
def test_properties_under_random_options_and_actions(seed):
    rng = np.random.default_rng(seed)
    objective = {str(name): rng.uniform(0.1, 2) for name in rng.choice(OBJECTIVES, rng.integers(1, 4))}
    options = {
        "window": int(rng.choice([1, 3, 16])),
        "reservation_depth": [None, None, 0, 1, 3][rng.integers(5)],
        "work_conserving": bool(rng.integers(2)),
        "starvation_limit": [None, 30][rng.integers(2)],
    }
    workload = make_random_workload(seed)
    if rng.integers(2):
        workload, options["confined"] = (
            queuegym.load_grid(make_random_workload(seed, unit=600), SITES),
            rng.random() < 0.3,
        )
    env = make_evaluation_env(workload, objective=objective, **options).unwrapped
    jobs, reserved_starts = env.simulator.get_episode(0).cluster.jobs[: len(workload)], np.full(len(workload), np.inf)
    total_reward, terminated = 0.0, False
    while not terminated:
        observation, reward, terminated, _, _ = env.step(rng.choice(np.flatnonzero(env.action_masks())))
        total_reward += reward
        assert observation in env.observation_space
        assert (jobs["execution_start"] <= reserved_starts).all(), "a reservation was delayed"
        reserved_starts = np.where(jobs["status"] == RESERVED, jobs["execution_start"], reserved_starts)
        if options["reservation_depth"] is not None:
            assert (jobs["status"] == RESERVED).sum() <= options["reservation_depth"]
    queuegym.validate_schedule(workload, env.result().jobs)
    assert -total_reward == pytest.approx(compute_objective_value(objective, env.result().metrics))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("easy", {"reservation_depth": 0}),
        ("conservative", {"reservation_depth": 5}),
        ("fcfs", {"work_conserving": True}),
        ("conservative", {"work_conserving": True}),
        ("easy", {"starvation_limit": "1h"}),
    ],
)
def test_make_agent_rejects_options_that_change_a_heuristic_schedule(name, options):
    with pytest.raises(InputError, match=next(iter(options))):
        queuegym.make_agent(name, make_evaluation_env(THREE_JOBS, **options))


@pytest.mark.parametrize("seed", range(5))
def test_easy_schedule_is_unchanged_by_compatible_options(seed):
    workload = make_random_workload(seed)
    env = make_evaluation_env(workload, reservation_depth=1, work_conserving=True, window=2)
    record_episode(env, queuegym.make_agent("easy", env))
    assert env.unwrapped.result().jobs["start"].tolist() == simulate_start_times(workload, "easy")


@pytest.mark.parametrize(
    "options",
    [
        {"window": 0},
        {"episode_jobs": 1.5},
        {"objective": "speed"},
        {"objective": {"slowdown": -1}},
        {"reservation_depth": -1},
        {"starvation_limit": "soon"},
        {"work_conserving": "no"},
    ],
)
def test_invalid_options_raise(options):
    with pytest.raises(InputError, match=r"slowdown|" + next(iter(options))):
        gym.make("queuegym/Cluster-v0", workload=THREE_JOBS, **options)


def test_vector_step_does_not_depend_on_thread_count(monkeypatch):
    def run_steps(thread_count):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", thread_count)
        envs = gym.make_vec("queuegym/Cluster-v0", 385, workload=make_random_workload(0), episode_jobs=10)
        envs.reset(seed=0)
        return [np.c_[envs.step(envs.action_masks().argmax(axis=1))[:3]] for _ in range(40)]

    assert np.array_equal(run_steps(1), run_steps(3))

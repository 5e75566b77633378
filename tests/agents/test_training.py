"""`queuegym.train`: arguments, budgets, checkpoints, resuming and the state of the calling process."""

import contextlib
import random
import shutil
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.distributions import Distribution

import queuegym
from queuegym import InputError
from queuegym.agents import ppo, training
from queuegym.agents.agent_file import RESUME_FILE
from queuegym.agents.fingerprints import overlaps_fingerprint
from queuegym.agents.resume import ResumeFile
from queuegym.agents.saved import SavedAgent
from queuegym.baselines.dap.synthetic_patterns import generate_pattern_workload
from queuegym.evaluation.problems import get_problem_spec

from helpers import make_evaluation_env, make_random_workload, record_episode, simulate_start_times

WORKLOAD = queuegym.generate_workload(1500)
SMALL_WORKLOAD = queuegym.generate_workload(400, load=1.2)


def read_curve(result, run_name, tag):
    events = EventAccumulator(str(result.output_directory / "tensorboard" / run_name)).Reload()
    return [event.value for event in events.Scalars(tag)]


def compute_validation_loss(workload, agent):
    problems = get_problem_spec("cluster").make_training_data(workload, {}).validation
    return np.mean([queuegym.simulate(problem, agent).metrics["bounded_slowdown"] for problem in problems])


def get_process_state():
    numpy_state = np.random.get_state()
    return {
        "thread_count": torch.get_num_threads(),
        "validate_args": Distribution._validate_args,
        "python": random.getstate(),
        "numpy": (numpy_state[1].tobytes(), *numpy_state[2:]),
        "torch": torch.get_rng_state().numpy().tobytes(),
    }


def interrupt_after_half(result):
    if result.progress > 0.5:
        raise KeyboardInterrupt


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return queuegym.train(WORKLOAD, output_directory=tmp_path_factory.mktemp("agent"), steps=100_000)


@pytest.fixture
def process_state(monkeypatch):
    """Yield the process state, after setting a thread count and `_validate_args` that trainers do not use."""
    monkeypatch.setattr(Distribution, "_validate_args", True)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield get_process_state()
    torch.set_num_threads(thread_count)


def test_saved_checkpoint_has_the_lowest_validation_loss(result):
    losses = read_curve(result, "agent", "validation/objective")
    assert read_curve(result, "easy", "validation/objective") == pytest.approx([result.baseline_loss] * len(losses))
    assert len(set(losses)) > 1
    assert result.best_loss == pytest.approx(min(losses))
    assert compute_validation_loss(WORKLOAD, result) == pytest.approx(result.best_loss)


def test_result_describes_the_saved_agent(result):
    agent = SavedAgent.load(result.output_directory)
    assert (result.progress, result.baseline, result.options) == (1, "easy", agent.env_options)
    assert result.steps >= 100_000
    assert result.best_steps == agent.training["steps"]


def test_training_is_reproducible_and_independent_of_the_test_split(tmp_path):
    modified_workload = queuegym.generate_workload(1500)
    modified_workload.jobs.loc[1050:, ["run", "cpus"]] = 1
    for name, workload in (("original", WORKLOAD), ("modified", modified_workload)):
        torch.rand(1)  # the caller's generator must not affect the weights
        queuegym.train(workload, output_directory=tmp_path / name, steps=30_000)
    for name in ("weights.safetensors", "agent.json"):
        assert (tmp_path / "original" / name).read_bytes() == (tmp_path / "modified" / name).read_bytes()


def test_saved_agent_requires_its_environment_options(result):
    options = SavedAgent.load(result.output_directory).env_options
    assert options["work_conserving"]
    workload = WORKLOAD.split("test")
    env = make_evaluation_env(workload, **options)
    agent = queuegym.make_agent(result.output_directory, env)
    record_episode(env, agent)
    expected = env.unwrapped.result().jobs["start"].tolist()
    assert simulate_start_times(workload, str(result.output_directory)) == expected
    assert simulate_start_times(workload, agent) == expected
    with pytest.raises(InputError, match="work_conserving=True, starvation_limit="):
        queuegym.make_agent(result.output_directory, make_evaluation_env(workload))


@pytest.mark.parametrize(
    ("file_name", "corrupt", "message"),
    [
        ("agent.json", lambda data: data.replace(b'"format_version": 2', b'"format_version": 3'), "Upgrade"),
        ("agent.json", lambda data: data[:50], "is corrupt"),
        ("agent.json", lambda data: b"[]", "is corrupt"),
        ("agent.json", lambda data: data.replace(b"user_brevity", b"other"), "feature names"),
        ("agent.json", lambda data: data.replace(b"weights_sha256", b"other"), "no valid 'weights_sha256'"),
        ("weights.safetensors", lambda data: data[:-9], "is corrupt"),
        ("weights.safetensors", lambda data: data[:-4] + bytes([data[-4] ^ 1]) + data[-3:], "match weights_sha256"),
    ],
)
def test_corrupt_agent_is_rejected(result, tmp_path, file_name, corrupt, message):
    path = shutil.copytree(result.output_directory, tmp_path / "agent") / file_name
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        queuegym.simulate(WORKLOAD, path.parent)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"algo": "pop"}, "algorithm.*pop"),
        ({"minutes": 1}, "not both"),
        ({"steps": 0}, "steps"),
        ({"seed": -1}, "seed"),
        ({"starvation_limt": "1h"}, "starvation_limt"),
        ({"algo": "dap", "also": [SMALL_WORKLOAD]}, "one workload"),
        ({"load": [2, 1]}, "low <= high"),
        ({"warm_start": True, "objective": "makespan"}, "warm start"),
        ({"device": "invalid"}, "device invalid"),
        ({"resume": True}, "no interrupted run"),
        ({"algo": "es", "noise": -1}, "noise"),
        ({"algo": "es", "start_from": "easy"}, "start_from.*'easy'"),
        ({"algo": "dap"}, "too few recurring jobs"),
    ],
)
def test_invalid_argument_raises_and_writes_no_file(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        queuegym.train(SMALL_WORKLOAD, output_directory=tmp_path, **{"steps": 1} | arguments)
    assert list(tmp_path.iterdir()) == []


def test_ppo_draws_episodes_from_every_workload(tmp_path, monkeypatch):
    created_envs = []

    def make_envs(*arguments, **options):
        created_envs.append(queuegym.make_sb3_vec_env(*arguments, **options))
        return created_envs[0]

    monkeypatch.setattr(ppo, "make_sb3_vec_env", make_envs)
    workloads = [queuegym.generate_workload(400, cpus=64, load=0.5, seed=5), SMALL_WORKLOAD]
    result = queuegym.train(workloads, output_directory=tmp_path, steps=1, warm_start=True, load=(0.9, 1.1))
    simulator = created_envs[0].envs.simulator
    assert {simulator.get_scenario(index).workload.cpus for index in range(256)} == {64, SMALL_WORKLOAD.cpus}
    assert (simulator.config.warm_start, simulator.config.load) == (True, (0.9, 1.1))
    spec = get_problem_spec("cluster")
    limits = [int(spec.make_training_data(log, {}).options["starvation_limit"].removesuffix("h")) for log in workloads]
    assert limits[1] < limits[0]
    assert result.options == {"reservation_depth": None, "work_conserving": True, "starvation_limit": f"{limits[1]}h"}
    assert result.baseline_loss == 1
    for workload in workloads:
        assert overlaps_fingerprint(workload, SavedAgent.load(tmp_path).training["fingerprint"])


def test_run_with_custom_functions_resumes_and_evaluates_without_them(tmp_path):
    def get_weighted_wait(job):
        return job.wait * job.cpus

    def is_serial(job):
        return job.cpus == 1

    arguments = {"output_directory": tmp_path, "steps": 30_000, "job_features": [is_serial]}
    with pytest.raises(KeyboardInterrupt):
        queuegym.train(SMALL_WORKLOAD, objective=get_weighted_wait, on_progress=interrupt_after_half, **arguments)
    with pytest.raises(InputError, match="other jobs, settings or seed"):
        queuegym.train(SMALL_WORKLOAD, objective=lambda job: job.wait, resume=True, **arguments)
    result = queuegym.train(SMALL_WORKLOAD, objective=get_weighted_wait, resume=True, **arguments)
    for agent, expected in ((result, result.best_loss), ("easy", result.baseline_loss)):
        problems = get_problem_spec("cluster").make_training_data(SMALL_WORKLOAD, {}).validation
        schedules = [queuegym.simulate(problem, agent).jobs for problem in problems]
        losses = [((jobs["start"] - jobs["submit"]) * jobs["cpus"]).mean() for jobs in schedules]
        assert np.mean(losses) == pytest.approx(expected)


def test_existing_agent_is_not_replaced_without_overwrite(result):
    with pytest.raises(InputError, match=r"is not empty.*overwrite"):
        queuegym.train(SMALL_WORKLOAD, output_directory=result.output_directory, steps=1)


@pytest.mark.parametrize("algo", ["ppo", "es"])
@pytest.mark.parametrize("is_interrupted", [False, True])
def test_training_restores_the_process_state(tmp_path, process_state, algo, is_interrupted):
    on_progress = interrupt_after_half if is_interrupted else lambda _: None
    with pytest.raises(KeyboardInterrupt) if is_interrupted else contextlib.nullcontext():
        queuegym.train(SMALL_WORKLOAD, output_directory=tmp_path, algo=algo, steps=1, on_progress=on_progress)
    queuegym.simulate(SMALL_WORKLOAD[:50], tmp_path)
    assert get_process_state() == process_state


def test_dap_training_saves_the_network_and_restores_the_process_state(tmp_path, process_state):
    workload = generate_pattern_workload(60, 1800)[0]
    result = queuegym.train(workload, output_directory=tmp_path, algo="dap")
    objectives = read_curve(result, "agent", "train/objective")
    assert objectives[-1] < objectives[0]
    assert compute_validation_loss(workload, result) == pytest.approx(result.best_loss)
    assert get_process_state() == process_state


def test_compile_time_does_not_count_against_minutes(tmp_path, monkeypatch):
    clock = SimpleNamespace(seconds=1000.0, compile_seconds=50.0)
    monkeypatch.setattr(training, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    monkeypatch.setattr(training, "get_compile_seconds", lambda: clock.compile_seconds)
    progress_values = []

    def advance_clock(result):
        """Simulate 600 s of compiling and 15 s of training."""
        progress_values.append(result.progress)
        clock.seconds += 615
        clock.compile_seconds += 600

    queuegym.train(
        SMALL_WORKLOAD,
        output_directory=tmp_path,
        algo="es",
        minutes=1,
        start_from="pretrained",
        on_progress=advance_clock,
    )
    assert progress_values[:5] == [0, 0.25, 0.5, 0.75, 1]


def test_resumed_ppo_run_restores_the_weights_and_the_optimizer(tmp_path, monkeypatch):
    arguments = {"output_directory": tmp_path, "steps": 40_000}
    with pytest.raises(KeyboardInterrupt):
        queuegym.train(SMALL_WORKLOAD, on_progress=interrupt_after_half, **arguments)
    expected, states = ResumeFile.load(tmp_path / RESUME_FILE), []
    assert any(name.startswith("adam/") for name in expected.state)
    monkeypatch.setattr(ppo.MaskablePPO, "learn", lambda model, *_, **__: states.append(ppo._get_state(model)))
    assert queuegym.train(SMALL_WORKLOAD, resume=True, **arguments).steps == expected.steps > 0
    np.testing.assert_equal(states[0], expected.state)


def test_maskable_ppo_with_mlp_policy_trains_and_simulates():
    workload = make_random_workload(0)
    envs = queuegym.make_sb3_vec_env("queuegym/ClusterAssisted-v0", 4, workload=workload)
    model = MaskablePPO("MlpPolicy", envs, n_steps=64, n_epochs=1).learn(1024)
    assert len(model.ep_info_buffer) > 0
    queuegym.validate_schedule(workload, queuegym.simulate(workload, model, env="queuegym/ClusterAssisted-v0").jobs)


class FirstLegalAgent:
    def __init__(self, env: gym.Env):
        self.env = env

    def act(self, observation):
        return self.env.unwrapped.action_masks().argmax()


def test_agent_class_is_instantiated_with_the_evaluation_env():
    workload = make_random_workload(0)
    queuegym.validate_schedule(workload, queuegym.simulate(workload, FirstLegalAgent).jobs)
    with pytest.raises(InputError, match="Pass its class"):
        queuegym.simulate(workload, FirstLegalAgent(make_evaluation_env(workload)))

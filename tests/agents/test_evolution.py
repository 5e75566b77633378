"""`GatedPolicy`, its training by evolution strategies, and the pretrained agents."""

import numpy as np
import pytest
import torch

import queuegym
from queuegym import InputError
from queuegym.agents import es
from queuegym.agents.agent_file import RESUME_FILE
from queuegym.agents.fingerprints import overlaps_fingerprint
from queuegym.agents.gate.layers import compute_hidden_layer, compute_output
from queuegym.agents.gate.policy import GATE_INPUTS, GatedPolicy
from queuegym.agents.gate.predictor import PREDICTOR_INPUTS
from queuegym.agents.pretrained import FOLDER, LOGS
from queuegym.agents.saved import SavedAgent

from helpers import (
    make_evaluation_env,
    make_workload,
    record_episode,
    simulate_start_times,
)
from problems import grid

WORKLOAD = queuegym.generate_workload(3000)
STEPS = 1_500_000


def train_es(directory, workload=WORKLOAD, **arguments):
    return queuegym.train(workload, output_directory=directory, algo="es", **{"steps": STEPS} | arguments)


def interrupt_after_half(result):
    if result.progress > 0.5:
        raise KeyboardInterrupt


@pytest.fixture(scope="module")
def agent_directory(tmp_path_factory):
    return train_es(tmp_path_factory.mktemp("es")).output_directory


def test_agent_outperforms_easy_on_held_out_jobs_and_step_matches_replay(agent_directory):
    held_out_workload = queuegym.generate_workload(3000, seed=1)
    result = queuegym.simulate(held_out_workload, agent_directory)
    assert (
        result.metrics["bounded_slowdown"]
        < 0.6 * queuegym.simulate(held_out_workload, "easy").metrics["bounded_slowdown"]
    )
    env = make_evaluation_env(held_out_workload, window=4)
    record_episode(env, queuegym.make_agent(agent_directory, env))
    assert env.unwrapped.result().jobs["start"].tolist() == result.jobs["start"].tolist()


def test_evolution_reduces_the_training_slowdown():
    weights = es.make_initial_weights(np.random.default_rng(0))
    initial_slowdown = queuegym.simulate(WORKLOAD, GatedPolicy(weights)).metrics["bounded_slowdown"]
    evolution = es.Evolution(weights, [WORKLOAD], es.EsSettings(learning_rate=0.2), 0)
    for _ in range(20):
        evolution.step(0)
    assert queuegym.simulate(WORKLOAD, GatedPolicy(weights)).metrics["bounded_slowdown"] < 0.9 * initial_slowdown


def test_torch_module_matches_the_kernel(agent_directory):
    policy = SavedAgent.load(agent_directory).restore()
    module, hidden = policy.module(), np.empty(16, np.float32)
    for name, size in (("gate", len(GATE_INPUTS)), ("predictor", len(PREDICTOR_INPUTS))):
        inputs, network = (
            np.random.default_rng(0).normal(size=size).astype("f4"),
            policy.weights[name].view(np.recarray)[0],
        )
        compute_hidden_layer(network, inputs, hidden)
        expected = [compute_output(network, inputs, hidden, output) for output in range(len(network.bias))]
        assert getattr(module, name)(torch.tensor(inputs)).tolist() == pytest.approx(expected, abs=1e-4)


def test_rejected_jobs_start_on_an_idle_cluster_or_at_the_starvation_limit():
    weights = es.make_initial_weights(np.random.default_rng(0))
    weights["gate"]["bias"], weights["limit"] = -1000, (0, -100)
    day = 86_400
    workload = make_workload(4, (0, 3 * day, 3 * day, 1), (10, 5, 5, 1), (day, 5, 5, 1), (day + 10, 5, 5, 1))
    assert simulate_start_times(workload, GatedPolicy(weights)) == [0, day + 10, 3 * day, 3 * day]


@pytest.mark.parametrize("seed", range(5))
def test_random_weights_give_a_valid_grid_schedule_and_step_matches_replay(seed):
    weights, problem = es.make_initial_weights(np.random.default_rng(0)), grid.make_problem(seed)
    weights.view("f4")[:] += (
        np.random.default_rng(seed).normal(size=weights.itemsize // 4) * es.make_perturbation_scales()
    )
    weights["limit"] = -3
    result = queuegym.simulate(problem, GatedPolicy(weights))
    grid.check_result(problem, result)
    env = make_evaluation_env(problem, window=3)
    record_episode(env, GatedPolicy(weights).make_agent(env))
    assert env.unwrapped.result().jobs.equals(result.jobs)


def test_resumed_run_matches_an_uninterrupted_run_and_ignores_the_test_split(agent_directory, tmp_path):
    modified_workload = queuegym.generate_workload(3000)
    modified_workload.jobs.loc[2100:, ["run", "cpus"]] = 1
    with pytest.raises(KeyboardInterrupt):
        train_es(tmp_path, modified_workload, on_progress=interrupt_after_half)
    with pytest.raises(InputError, match="other jobs, settings or seed"):
        train_es(tmp_path, modified_workload, seed=1, resume=True)
    results = []
    train_es(tmp_path, modified_workload, resume=True, on_progress=results.append)
    assert results[0].progress > 0.4
    for name in ("weights.safetensors", "agent.json"):
        assert (tmp_path / name).read_bytes() == (agent_directory / name).read_bytes()
    assert not (tmp_path / RESUME_FILE).exists()


def test_fine_tuned_agent_includes_the_fingerprint_of_its_parent(tmp_path):
    train_es(tmp_path, steps=1, start_from="pretrained")
    training, parent_training = (SavedAgent.load(directory).training for directory in (tmp_path, FOLDER / "general"))
    assert set(training["fingerprint"]) > set(parent_training["fingerprint"])
    assert training["started_from"]["command"] == parent_training["command"]


@pytest.mark.parametrize("name", ["general", *LOGS])
def test_pretrained_agent_records_its_command_seed_and_workload(name):
    training = SavedAgent.load(FOLDER / name).training
    assert f"--seed {training['seed']}" in training["command"]
    assert name == "general" or training["workload"].lower().startswith(name)


@pytest.mark.parametrize("log_name", LOGS)
@pytest.mark.parametrize("agent_name", ["general", *LOGS])
def test_pretrained_agent_was_not_trained_on_the_test_split(load_real_log, agent_name, log_name):
    fingerprint = SavedAgent.load(FOLDER / agent_name).training["fingerprint"]
    assert overlaps_fingerprint(load_real_log(log_name.upper()).split("train")[5000:5200], fingerprint)
    assert not overlaps_fingerprint(load_real_log(log_name.upper()).split("test"), fingerprint)

"""`save_agent`, and `bind_agent` on PyTorch modules."""

import hashlib
import json
import os

import gymnasium as gym
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

import queuegym
from queuegym import InputError, bind_agent, make_agent, simulate
from queuegym.agents import agent_file, onnx_model
from queuegym.agents.saved import SavedAgent
from queuegym.envs.wrappers import EveryActionLegal, MaskInObservation
from queuegym.evaluation.export.saving import save_agent
from queuegym.evaluation.problems import PROBLEM_NAMES, get_problem_spec

from helpers import make_random_workload, simulate_start_times
from problems import get_problem_fixtures
from problems.grid import SITES
from user_agents import LastLegal

LOG, TRAINING_LOG = make_random_workload(0, unit=600), make_random_workload(1, unit=600)
OPTIONS = {"window": 4, "work_conserving": True}


def make_env(**options):
    return gym.make("queuegym/Cluster-v0", **{"workload": TRAINING_LOG, **OPTIONS, **options})


class Mlp(nn.Module):
    def __init__(self, env):
        super().__init__()
        torch.manual_seed(0)
        self.layout = env.unwrapped.layout
        self.hidden = nn.Linear(self.layout.observation_size, 16)
        self.dropout = nn.Dropout(0.5)
        self.output = nn.Linear(16, self.layout.action_count, bias=False)

    def forward(self, observations):
        return self.output(self.dropout(torch.sin(9 * self.hidden(observations))))


class Attention(nn.Module):
    def __init__(self, env):
        super().__init__()
        torch.manual_seed(0)
        layout = env.unwrapped.layout
        self.shape = layout.window, len(layout.job_features)
        self.embedding, self.act = nn.Linear(self.shape[1], 8), nn.Tanh()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)
        self.output = nn.Linear(8 * layout.window, layout.action_count)

    def forward(self, observations, masks):
        jobs = observations[:, : self.shape[0] * self.shape[1]].reshape(len(observations), *self.shape)
        tokens = self.encoder(self.act(9 * self.embedding(jobs)), src_key_padding_mask=jobs.sum(dim=2) == 0)
        return self.output(tokens.flatten(1)).masked_fill(~masks, -torch.inf), tokens.mean()


def assert_same_vector_actions(live_agent, directory):
    envs = gym.make_vec("queuegym/Cluster-v0", 3, workload=LOG, episode_jobs=20, **OPTIONS)
    single_envs = [make_env(workload=LOG, episode_jobs=20) for _ in range(3)]
    saved_agent, live_agents = make_agent(directory, envs), [make_agent(live_agent, env) for env in single_envs]
    observations, _ = envs.reset(seed=0)
    for seed, env in enumerate(single_envs):
        env.reset(seed=seed)
    for _ in range(15):
        actions = saved_agent.act(observations)
        assert actions.tolist() == [agent.act(row) for agent, row in zip(live_agents, observations, strict=True)]
        observations = envs.step(actions)[0]
        for env, action in zip(single_envs, actions, strict=True):
            env.step(action)


@pytest.fixture(scope="module")
def saved_mlp(tmp_path_factory):
    live_agent, directory = bind_agent(Mlp(make_env()), make_env()), tmp_path_factory.mktemp("agent")
    save_agent(live_agent, directory)
    return live_agent, directory


def test_module_selects_the_best_legal_action_in_eval_mode():
    module = Mlp(env := make_env(workload=LOG))
    module.hidden.eval()
    actual = simulate_start_times(LOG, bind_agent(module, make_env()))
    assert (module.training, module.dropout.training, module.hidden.training) == (True, True, False)
    (observation, _), terminated = env.reset(seed=0), False
    while not terminated:
        logits = module.eval()(torch.tensor(observation[None]))[0].detach().numpy()
        observation, _, terminated, _, _ = env.step(np.where(env.unwrapped.action_masks(), logits, -np.inf).argmax())
    assert actual == env.unwrapped.result().jobs["start"].tolist()


def test_module_acts_on_vector_envs(saved_mlp):
    envs = gym.make_vec("queuegym/Cluster-v0", 3, workload=LOG, episode_jobs=20, **OPTIONS)
    live_agent, saved_agent = (make_agent(agent, envs) for agent in saved_mlp)
    observations, _ = envs.reset(seed=0)
    for _ in range(60):
        actions = live_agent.predict(observations)[0]
        assert actions.tolist() == saved_agent.predict(observations)[0].tolist()
        observations = envs.step(actions)[0]


def test_module_with_invalid_logits_raises():
    module = Mlp(make_env())
    with pytest.raises(InputError, match=r"forward returned torch.float32 \(1, 16\)"):
        simulate(LOG, bind_agent(module.hidden, make_env()))
    nn.init.constant_(module.output.weight, torch.nan)
    with pytest.raises(InputError, match="NaN"):
        simulate(LOG, bind_agent(module, make_env()))


@pytest.mark.parametrize("name", PROBLEM_NAMES)
def test_saved_module_matches_the_live_module_in_every_environment(name, tmp_path):
    problem_spec = get_problem_spec(name)
    problem = get_problem_fixtures(problem_spec).make_problem(0)
    env = gym.make(problem_spec.env_id, workload=problem, window=4)
    save_agent(live_agent := bind_agent(Mlp(env), env), tmp_path)
    assert simulate(problem, tmp_path).jobs.equals(simulate(problem, live_agent).jobs)


def test_attention_and_normalisation_run_on_both_runtimes(tmp_path, monkeypatch):
    class ShiftedAttention(Attention):
        def forward(self, observations, masks):
            return super().forward(observations.relu(), masks)

    env = gym.wrappers.NormalizeObservation(make_env())
    env.reset(seed=0)
    for _ in range(30):
        env.step(0)
    save_agent(live_agent := bind_agent(ShiftedAttention(env), env), tmp_path)
    expected = simulate_start_times(LOG, live_agent)
    assert simulate_start_times(LOG, tmp_path) == expected
    assert_same_vector_actions(live_agent, tmp_path)
    monkeypatch.setattr(onnx_model, "find_spec", lambda name: None)
    assert simulate_start_times(LOG, tmp_path) == expected
    with pytest.raises(InputError, match="Remove NormalizeObservation"):
        make_agent(tmp_path, env)


@pytest.mark.parametrize(
    ("algorithm", "wrap"),
    [
        (MaskablePPO, lambda env: ActionMasker(env, lambda inner: inner.unwrapped.action_masks())),
        (PPO, lambda env: EveryActionLegal(MaskInObservation(env, mask_dtype="float32"))),
        (A2C, lambda env: env),
        (DQN, lambda env: MaskInObservation(EveryActionLegal(env), "state", "legal", "int8")),
    ],
    ids=["MaskablePPO", "PPO", "A2C", "DQN"],
)
def test_saved_sb3_model_matches_the_live_model(algorithm, wrap, tmp_path):
    envs = VecNormalize(DummyVecEnv([lambda: wrap(make_env())]), clip_obs=2)
    policy = "MultiInputPolicy" if isinstance(envs.observation_space, gym.spaces.Dict) else "MlpPolicy"
    keywords = {"buffer_size": 64} if algorithm is DQN else {"n_steps": 64}
    model = algorithm(policy, envs, seed=0, device="cpu", policy_kwargs={"net_arch": [8]}, **keywords).learn(64)
    save_agent(model, tmp_path)
    assert simulate_start_times(LOG, tmp_path) == simulate_start_times(LOG, model)
    assert_same_vector_actions(model, tmp_path)


def test_saved_agent_has_the_control_and_fingerprint_of_the_live_agent(saved_mlp):
    live_agent, directory = saved_mlp
    actual, expected = (queuegym.compare(TRAINING_LOG, {"mine": agent}) for agent in (directory, live_agent))
    assert actual.table.equals(expected.table)
    assert any(name.startswith("random") for name in actual.table.index)
    assert SavedAgent.load(directory).training["fingerprint"] == live_agent.fingerprint != []


def test_directory_has_no_source_paths_and_telemetry_is_disabled(saved_mlp):
    assert sorted(path.name for path in saved_mlp[1].iterdir()) == ["agent.json", "model.onnx"]
    assert b"test_save_agent" not in (saved_mlp[1] / "model.onnx").read_bytes()
    if onnx_model.find_spec("onnxruntime"):
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_sites_of_the_training_env_are_stored(tmp_path):
    env = gym.make("queuegym/Grid-v0", workload=TRAINING_LOG, sites=SITES, window=4)
    save_agent(live_agent := bind_agent(Mlp(env), env), tmp_path)
    assert SavedAgent.load(tmp_path).grid_options == live_agent.grid_options == {"sites": SITES}
    assert simulate_start_times(LOG, tmp_path) == simulate_start_times(LOG, live_agent)
    actual, expected = (
        queuegym.compare(LOG, {"mine": agent}, work_conserving=True) for agent in (tmp_path, live_agent)
    )
    assert actual.table.equals(expected.table)


def is_serial(job):
    return job.cpus == 1


def get_squared_wait(job):
    return job.wait**2


def test_functions_in_the_options_are_stored(tmp_path):
    env = make_env(job_features=[is_serial], objective=get_squared_wait)
    save_agent(live_agent := bind_agent(Mlp(env), env), tmp_path)
    options = json.loads((tmp_path / "agent.json").read_text())["env_options"]
    assert [stored["function"] for stored in (*options["job_features"], options["objective"])] == [
        "is_serial",
        "get_squared_wait",
    ]
    assert simulate_start_times(LOG, tmp_path) == simulate_start_times(LOG, live_agent)


def test_layout_mismatch_raises(saved_mlp):
    with pytest.raises(InputError, match="saved for window=4, but this environment has window=5"):
        simulate(LOG, saved_mlp[1], window=5)


def test_saved_agents_are_copied_and_replaced_only_with_overwrite(saved_mlp, tmp_path):
    save_agent("pretrained", tmp_path)
    assert simulate_start_times(LOG, tmp_path) == simulate_start_times(LOG, "pretrained")
    with pytest.raises(InputError, match="overwrite=True"):
        save_agent(saved_mlp[1], tmp_path)
    save_agent(saved_mlp[1], tmp_path, overwrite=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        path.name: path.read_bytes() for path in saved_mlp[1].iterdir()
    }


class GreedyMlp(Mlp):
    def act(self, observation):
        return int(self(torch.tensor(observation[None])).argmax())


def test_module_with_a_greedy_act_is_saved(tmp_path):
    save_agent(live_agent := bind_agent(GreedyMlp(make_env()).eval(), make_env()), tmp_path)
    assert simulate_start_times(LOG, tmp_path) == simulate_start_times(LOG, live_agent)


class StochasticMlp(GreedyMlp):
    def act(self, observation):
        return 0 if torch.rand(()) < 1e-9 else super().act(observation)


class MlpWithGenerator(GreedyMlp):
    def __init__(self, env):
        super().__init__(env)
        self.rng = np.random.default_rng(0)


class FullPageOverrideMlp(GreedyMlp):
    def act(self, observation):
        is_full = any(self.layout.view(observation)["jobs"][-1].tolist())
        return 0 if is_full else super().act(observation)


class BranchingMlp(Mlp):
    def forward(self, observations):
        return super().forward(observations) * (1 if observations.sum() < 1000 else -1)


class StatefulMlp(Mlp):
    previous = 0

    def forward(self, observations):
        self.previous = super().forward(observations) - 0.5 * self.previous
        return self.previous


class BatchDependentMlp(Mlp):
    def forward(self, observations):
        return super().forward(observations + observations.mean(dim=0))


class EmptyForecaster:
    def begin(self, *arguments):
        return []

    def observe(self, *arguments):
        return []


def bind_module(module_class, env):
    return bind_agent(module_class(env).eval(), env)


def make_low_load_env():
    """Return an environment in which no job waits unless the agent delays it."""
    return make_env(workload=TRAINING_LOG.scale_load(0.05))


@pytest.mark.parametrize(
    ("make_live_agent", "message"),
    [
        (lambda: bind_module(StochasticMlp, make_env()), "is stochastic"),
        (lambda: bind_module(MlpWithGenerator, make_env()), "holds a random generator"),
        (lambda: bind_module(FullPageOverrideMlp, make_low_load_env()), "of the verification"),
        (lambda: bind_module(BranchingMlp, make_env()), "data-dependent control flow"),
        (lambda: bind_module(StatefulMlp, make_env()), "state between steps"),
        (lambda: bind_module(BatchDependentMlp, make_env()), "other logits"),
        (lambda: bind_module(Mlp, gym.wrappers.TransformObservation(make_env(), np.sqrt, None)), "TransformObs"),
        (lambda: bind_module(Mlp, ActionMasker(make_env(), lambda env: np.ones(env.action_space.n))), "masks"),
        (lambda: bind_module(Mlp, make_env(forecaster=EmptyForecaster())), "forecaster"),
        (lambda: RecurrentPPO("MlpLstmPolicy", make_env(), policy_kwargs={"lstm_hidden_size": 2}), "recurrent"),
        (lambda: bind_agent(LastLegal, make_env()), "is Python code"),
        (lambda: Mlp(make_env()), "no training environment"),
        (lambda: "easy", "no training environment"),
    ],
)
def test_agent_that_cannot_be_stored_raises_and_writes_nothing(make_live_agent, message, tmp_path):
    agent = make_live_agent()
    with pytest.raises(InputError, match=message):
        save_agent(agent, tmp_path / "agent")
    assert not (tmp_path / "agent").exists()


def use_external_data(model):
    model.graph.initializer[0].data_location = TensorProto.EXTERNAL
    model.graph.initializer[0].external_data.add(key="location", value="agent.json")


def use_custom_operator(model):
    model.graph.node[0].domain = "com.example"


def use_nested_custom_operator(model):
    branch = helper.make_graph([helper.make_node("Custom", [], ["x"])], "branch", [], [])
    model.graph.node.append(helper.make_node("If", ["action_mask"], ["y"], then_branch=branch, else_branch=branch))


def use_loop(model):
    model.graph.node[0].op_type = "Loop"


def allocate_large_tensor(model):
    model.graph.initializer.append(numpy_helper.from_array(np.array([2**15, 2**14]), "large_shape"))
    model.graph.node.append(helper.make_node("ConstantOfShape", ["large_shape"], ["large"]))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (use_external_data, "external data"),
        (use_custom_operator, "custom operator"),
        (use_nested_custom_operator, "custom operator"),
        (use_loop, "Loop is not allowed"),
        (allocate_large_tensor, "536,870,912 elements"),
        (lambda model: b"not a model", "model.onnx cannot be used"),
        (lambda model: model.Clear(), "model.onnx cannot be used"),
    ],
)
def test_invalid_model_with_a_matching_digest_raises(saved_mlp, edit, message, tmp_path):
    model = onnx.load(saved_mlp[1] / "model.onnx")
    content = edit(model) or model.SerializeToString()
    settings = json.loads((saved_mlp[1] / "agent.json").read_text())
    (tmp_path / "agent.json").write_text(json.dumps(settings | {"model_sha256": hashlib.sha256(content).hexdigest()}))
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(InputError, match=message):
        simulate(LOG, tmp_path)


def test_truncated_or_oversized_model_raises(saved_mlp, tmp_path):
    save_agent(saved_mlp[1], tmp_path)
    os.truncate(tmp_path / "model.onnx", 100)
    with pytest.raises(InputError, match="does not match model_sha256"):
        simulate(LOG, tmp_path)
    os.truncate(tmp_path / "model.onnx", agent_file.MAX_MODEL_BYTES + 1)  # a sparse file
    with pytest.raises(InputError, match="and the limit is"):
        simulate(LOG, tmp_path)

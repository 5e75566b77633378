"""Train with MaskablePPO, using a policy that shares its weights between queue slots."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from scipy.special import exprel
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor, nn

from queuegym.agents.curves import CurveWriter
from queuegym.agents.network import SlotActor, SlotCritic, get_feature_names
from queuegym.agents.process_state import isolate_process_state
from queuegym.agents.resume import State
from queuegym.agents.training import TrainingRun
from queuegym.envs.layout import Layout
from queuegym.envs.sb3 import make_sb3_vec_env
from queuegym.envs.single import QueueEnv
from queuegym.protocols import Result


@dataclass(frozen=True)
class PpoSettings:
    width: int = 32  # units per hidden layer
    num_envs: int = 256
    n_steps: int = 64
    batch_size: int = 1024
    n_epochs: int = 2
    learning_rate: float = 3e-3  # decays linearly to 0 over the budget
    gamma: float = 1.0  # the discount per step
    horizon: float = math.inf  # the simulated time over which rewards are discounted by 1/e
    rewards_accrue: bool = False  # whether a reward accrues uniformly during its step, and is discounted within it
    reward_clip: float = 100.0  # in standard deviations of the return
    gae_lambda: float = 0.95
    ent_coef: float = 0.01


class SlotPolicy(MaskableActorCriticPolicy):
    """`SlotActor` and `SlotCritic` for MaskablePPO: `policy_kwargs={"layout": env.layout}`."""

    def __init__(self, *args: Any, layout: Layout, width: int = PpoSettings.width, **kwargs: Any) -> None:
        self.layout, self.width = layout, width
        super().__init__(*args, **kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        """Return the arguments that `save` stores and `load` passes to the constructor."""
        return super()._get_constructor_parameters() | {"layout": self.layout, "width": self.width}

    def _build(self, lr_schedule: Schedule) -> None:
        # The networks return logits and values, whereas the base class expects latent vectors.
        self.mlp_extractor = _ActorAndCritic(self.layout, self.width)  # type: ignore[assignment]
        self.action_net = self.value_net = nn.Identity()  # type: ignore[assignment]
        self.optimizer = torch.optim.Adam(self.parameters(), lr_schedule(1), fused=True, **self.optimizer_kwargs)


class _ActorAndCritic(nn.Module):
    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.forward_actor, self.forward_critic = SlotActor(layout, width), SlotCritic(layout, width)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward_actor(observations), self.forward_critic(observations)


class _TimeDiscountedBuffer(MaskableRolloutBuffer):
    """Discounts by simulated time as well as by steps.

    Actions at one decision point take no simulated time. A discount per step would reward useless actions, such as
    reserving for every job, because they postpone all costs.
    """

    def reset(self) -> None:
        super().reset()
        self.discounts = np.full((self.buffer_size, self.n_envs), self.gamma, np.float32)

    def compute_returns_and_advantage(self, last_values: Tensor, dones: NDArray[Any]) -> None:
        next_values = np.vstack([self.values[1:], last_values.cpu().numpy().T])
        discounts = self.discounts * (1 - np.vstack([self.episode_starts[1:], dones]))
        td_errors = self.rewards + discounts * next_values - self.values
        advantage = np.zeros(self.n_envs)
        for step in reversed(range(self.buffer_size)):
            self.advantages[step] = advantage = td_errors[step] + discounts[step] * self.gae_lambda * advantage
        self.returns = self.advantages + self.values


class _TimeDiscountCallback(BaseCallback):
    """Multiplies the discounts in the `_TimeDiscountedBuffer` by exp(-simulated duration of the step / horizon)."""

    def __init__(self, horizon: float, rewards_accrue: bool) -> None:
        super().__init__()
        self._horizon, self._rewards_accrue, self._times = horizon, rewards_accrue, np.full(1, np.inf)

    def _on_step(self) -> bool:
        times, buffer = np.array([info["time"] for info in self.locals["infos"]]), self.locals["rollout_buffer"]
        log_discount = np.minimum(self._times - times, 0) / self._horizon
        buffer.discounts[buffer.pos] *= np.exp(log_discount)
        if self._rewards_accrue:
            self.locals["rewards"] *= exprel(log_discount)  # the discount's mean over the step
        self._times = np.where(self.locals["dones"], np.inf, times)  # an episode's first step has duration 0
        return True


def train(run: TrainingRun) -> None:
    """Train until the budget of `run` is exhausted. A step is one action in one sub-environment."""
    seed = (run.seed + run.steps) % 2**32  # so that a resumed run does not repeat its first episodes
    with isolate_process_state(seed, run.device):
        _train_model(run, seed)


def _train_model(run: TrainingRun, seed: int) -> None:
    problem_spec, data = run.problem_spec, run.data
    settings = PpoSettings(**data.ppo_settings)
    workload = [data.workload, *data.also] if data.also else data.workload
    envs = make_sb3_vec_env(
        problem_spec.env_id, settings.num_envs, workload=workload, **data.episode_options, **data.options
    )
    layout = envs.envs.layout
    envs.seed(seed)
    model = MaskablePPO(
        SlotPolicy,
        VecNormalize(envs, norm_obs=False, gamma=0.98, clip_reward=settings.reward_clip),
        learning_rate=lambda _: settings.learning_rate * (1 - run.progress),
        n_steps=settings.n_steps,
        batch_size=settings.batch_size,
        n_epochs=settings.n_epochs,
        gamma=settings.gamma,
        gae_lambda=settings.gae_lambda,
        ent_coef=settings.ent_coef,
        rollout_buffer_class=_TimeDiscountedBuffer,
        policy_kwargs={"layout": layout, "width": settings.width},
        device=run.device,
    )
    model.set_logger(Logger(None, [_CurveAdapter(run.curves)]))
    if run.resumed_state:
        _restore_state(model, run.resumed_state)
    actor = model.policy.mlp_extractor.forward_actor
    assert isinstance(actor, SlotActor)
    validation_envs = [problem_spec.make_evaluation_env(problem, **data.options) for problem in data.validation]

    def save_checkpoint() -> None:
        weights = {name: value.cpu().numpy().copy() for name, value in actor.state_dict().items()}
        network = {
            "features": get_feature_names(layout),
            "settings": {name: str(value) for name, value in (asdict(settings) | dict(data.settings)).items()},
        }
        run.save_checkpoint(lambda: _replay_batched(actor, validation_envs), "ppo", network, weights, _get_state(model))

    callbacks = [
        _BudgetCallback(run, save_checkpoint),
        _TimeDiscountCallback(settings.horizon, settings.rewards_accrue),
    ]
    model.learn(2**62, callback=callbacks)
    save_checkpoint()


def _get_state(model: MaskablePPO) -> State:
    tensors = {f"policy/{name}": value for name, value in model.policy.state_dict().items()}
    for index, moments in model.policy.optimizer.state_dict()["state"].items():
        tensors |= {f"adam/{index}/{name}": value for name, value in moments.items()}
    returns = _get_return_statistics(model)
    return_statistics = {"returns": np.array([returns.mean, returns.var, returns.count])}
    return {name: value.cpu().numpy() for name, value in tensors.items()} | return_statistics


def _restore_state(model: MaskablePPO, state: State) -> None:
    policy, returns = model.policy, _get_return_statistics(model)
    policy.load_state_dict({name: torch.tensor(state[f"policy/{name}"]) for name in policy.state_dict()})
    moments: dict[int, dict[str, Tensor]] = {}
    for key in filter(lambda key: key.startswith("adam/"), state):
        _, index, name = key.split("/")
        moments.setdefault(int(index), {})[name] = torch.tensor(state[key])
    policy.optimizer.load_state_dict(policy.optimizer.state_dict() | {"state": moments})
    returns.mean, returns.var, returns.count = state["returns"]


def _get_return_statistics(model: MaskablePPO) -> RunningMeanStd:
    assert isinstance(model.env, VecNormalize)
    return model.env.ret_rms


def _replay_batched(actor: SlotActor, envs: Sequence[QueueEnv]) -> list[Result]:
    """Run one episode in each of `envs` in lockstep, because a batched forward pass costs little more than one row."""
    observations = {env: env.reset(seed=0)[0] for env in envs}
    while observations:
        masks = np.array([env.action_masks() for env in observations])
        actions = actor.select_greedy_actions(np.array(list(observations.values())), masks)
        steps = [(env, env.step(action)) for env, action in zip(observations, actions, strict=True)]
        observations = {env: observation for env, (observation, _, terminated, _, _) in steps if not terminated}
    return [env.result() for env in envs]


class _BudgetCallback(BaseCallback):
    """Reports progress and saves checkpoints between updates, and stops training when the budget is exhausted."""

    def __init__(self, run: TrainingRun, save_checkpoint: Callable[[], None]) -> None:
        super().__init__()
        self._run, self._save_checkpoint, self._is_budget_exhausted = run, save_checkpoint, False

    def _on_training_start(self) -> None:
        self.model.num_timesteps = self._run.steps

    def _on_rollout_start(self) -> None:
        self._run.set_step_count(self.model.num_timesteps)
        self._is_budget_exhausted = self._run.progress >= 1
        if not self._is_budget_exhausted and self._run.is_checkpoint_due():
            self._save_checkpoint()

    def _on_step(self) -> bool:
        return not self._is_budget_exhausted


class _CurveAdapter(KVWriter):
    """Writes the scalars that Stable-Baselines3 logs to a `CurveWriter`."""

    def __init__(self, curves: CurveWriter) -> None:
        self._curves = curves

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        for key, value in key_values.items():
            self._curves.add_scalar(key, value, step)

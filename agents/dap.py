"""Train DAP's network in one pass over the jobs, and restore the policy from an agent directory."""

from typing import TYPE_CHECKING

from queuegym.agents.agent_file import AgentFile
from queuegym.baselines.dap.forecaster import DapForecaster
from queuegym.baselines.dap.network import AppearanceNetwork
from queuegym.baselines.dap.reserving import Dap
from queuegym.baselines.dap.specs import DAP
from queuegym.errors import InputError
from queuegym.workloads.forecasts import get_observable_history

if TYPE_CHECKING:
    from queuegym.agents.training import TrainingRun

SETTING_NAMES = ("rule", "architecture", "penalty", "tolerance", "online")


def train(run: TrainingRun) -> None:
    """Fit the network to the jobs before the validation split. The run's budget does not apply."""
    run.drop_assistance_options()
    options = ":".join(f"{name}={value}" for name, value in {**run.data.settings, "seed": run.seed}.items())

    def record_step(objective: float) -> None:
        run.curves.add_scalar("train/objective", objective, run.steps)
        run.set_step_count(run.steps + 1)

    policy = _make_policy(options)
    forecaster = DapForecaster(**policy.settings, on_step=record_step)
    forecaster.begin(get_observable_history(run.data.validation[0]))
    if not forecaster.is_trained:
        raise InputError(f"{run.data.name} has too few recurring jobs to train on. Use a longer log.")
    weights = {name: value.numpy().copy() for name, value in forecaster.network.state_dict().items()}
    policy.settings["weights"] = weights
    run.exhaust_budget()
    run.save_checkpoint(lambda: run.replay_validation(policy), "dap", {"options": options}, weights)


def restore_policy(agent_file: AgentFile) -> Dap:
    policy = _make_policy(str(agent_file.network.get("options", "")))
    expected_weights = AppearanceNetwork(policy.settings["architecture"]).state_dict()
    agent_file.validate_weights({name: tuple(value.shape) for name, value in expected_weights.items()})
    policy.settings["weights"] = agent_file.weights
    return policy


def _make_policy(options: str) -> Dap:
    policy = DAP.make_policy(options)
    assert isinstance(policy, Dap)
    return policy

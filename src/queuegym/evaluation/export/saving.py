"""`save_agent`. PyTorch and ONNX are imported only to export a user's policy."""

import inspect
import logging
import os
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from queuegym.agents.agent_file import EXPORTED_ALGO, validate_model_size
from queuegym.agents.module_agent import is_logit_module
from queuegym.agents.saved import SavedAgent
from queuegym.envs.job_functions import MissingFunction
from queuegym.envs.wrappers import EveryActionLegal
from queuegym.errors import InputError
from queuegym.evaluation.binding import TrainedAgent
from queuegym.evaluation.problems import get_problem_spec
from queuegym.evaluation.registry import load_agent, make_policy
from queuegym.evaluation.user_files import FileAgent
from queuegym.io.output import TEMPORARY_PREFIX, convert_write_errors
from queuegym.workloads.grid_loading import BY_PARTITION


def save_agent(agent: Any, directory: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Store an agent with its options, wrappers, normalisation statistics and the fingerprint of its training jobs.

    A user's network is exported to ONNX, and is verified to select the same actions as `agent` on a sample of steps.
    `simulate`, `compare`, `benchmark`, `make_agent` and sweeps accept the directory as an agent.

    Args:
        agent: A result of `bind_agent` for a PyTorch module or a Stable-Baselines3 model, such a model that has its
            environment, or a saved agent, which is copied.
        directory: The output directory. It is created if necessary.
        overwrite: Whether `directory` may be non-empty. An agent in it is replaced atomically.

    Raises:
        InputError: `agent` cannot be stored with identical behaviour, or `directory` is not empty. Nothing is written.
    """
    path = Path(directory).expanduser()
    with convert_write_errors(path):
        if (
            not overwrite
            and path.exists()
            and any(not entry.name.startswith(TEMPORARY_PREFIX) for entry in path.iterdir())
        ):
            raise InputError(f"{path} is not empty. Choose another directory, or pass overwrite=True.")
    loaded = load_agent(agent)
    if isinstance(loaded, FileAgent):
        loaded = load_agent(loaded.value)
    if isinstance(loaded, str):
        loaded = make_policy(loaded, get_problem_spec("cluster"))
    if isinstance(loaded, TrainedAgent):
        loaded = _export_agent(loaded)
    if not isinstance(loaded, SavedAgent):
        raise InputError(
            f"{agent if isinstance(agent, str) else type(agent).__name__} cannot be saved, because it has no training "
            "environment. Pass queuegym.bind_agent(policy, training_env)."
        )
    loaded.save(path)


def _export_agent(agent: TrainedAgent) -> SavedAgent:
    from queuegym.agents.onnx_agent import describe_layout
    from queuegym.evaluation.export.graph import PolicyGraph, export_graph
    from queuegym.evaluation.export.verification import ActionMismatchError, verify_agent

    if "forecaster" in agent.env_options:
        raise InputError("The option forecaster cannot be saved, because it is Python code. Train without it.")
    layout, wrappers = agent.stack.base_envs[0].layout, agent.stack.wrappers
    graph = PolicyGraph(agent.target, wrappers)
    model = export_graph(graph, layout)
    validate_model_size(len(model))
    training = {
        "policy": type(agent.target).__name__,
        "wrappers": [type(wrapper).__name__ for wrapper in wrappers],
        "grid_options": _encode_grid_options(agent),
        "fingerprint": agent.fingerprint,
    }
    errors = []
    for selection in _list_action_selections(agent):
        network = {"layout": describe_layout(layout), "action_selection": selection}
        saved = SavedAgent(EXPORTED_ALGO, agent.problem_name, agent.env_options, network, training, {}, model)
        with tempfile.TemporaryDirectory() as directory:  # the verification covers serialization too
            saved.save(Path(directory))
            reloaded = SavedAgent.load(Path(directory))
        try:
            verify_agent(agent, graph, reloaded)
        except ActionMismatchError as error:
            errors.append(error)
        else:
            _warn_about_missing_features(reloaded)
            return saved
    raise errors[0]


def _warn_about_missing_features(saved: SavedAgent) -> None:
    for feature in saved.env_options.get("job_features", ()):
        if isinstance(feature.function, MissingFunction):
            logging.getLogger("queuegym").warning(
                "The job feature %s is not plain arithmetic, so only its name is saved. To evaluate the saved agent, "
                "pass job_features again.",
                feature.name,
            )


def _list_action_selections(agent: TrainedAgent) -> list[str]:
    """Return the candidate action selection rules of `agent`. For a custom `act`, verification selects one."""
    from queuegym.agents.onnx_agent import BEST_LEGAL, NEAREST_LEGAL, UNMASKED
    from queuegym.evaluation.export.graph import is_sb3_policy

    if any(isinstance(wrapper, EveryActionLegal) for wrapper in agent.stack.wrappers):
        return [NEAREST_LEGAL]
    if is_sb3_policy(agent.target):
        return [BEST_LEGAL if "action_masks" in inspect.signature(agent.target.predict).parameters else UNMASKED]
    return [BEST_LEGAL] if is_logit_module(agent.target) else [BEST_LEGAL, UNMASKED]


def _encode_grid_options(agent: TrainedAgent) -> dict[str, Any]:
    """Return `agent.grid_options` as JSON values. The contents of a sites file replace its path."""
    options = dict(agent.grid_options)
    if (sites := options.get("sites")) is None:
        return options
    if str(sites).lower() == BY_PARTITION:
        return options | {"sites": BY_PARTITION}
    if isinstance(sites, str | os.PathLike):
        sites = agent.stack.base_envs[0].simulator.get_workloads()[0].sites
    return options | {"sites": [asdict(site) for site in sites]}

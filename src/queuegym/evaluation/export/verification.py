"""Comparison of an exported agent with the live one, on steps of the training workload."""

import logging
import pickle
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from queuegym.agents.module_agent import get_mask_function, is_logit_module, use_eval_mode
from queuegym.agents.onnx_agent import BEST_LEGAL, OnnxAgent
from queuegym.agents.saved import SavedAgent
from queuegym.envs.layout import Observation
from queuegym.envs.single import QueueEnv
from queuegym.envs.wrappers import EveryActionLegal
from queuegym.errors import InputError
from queuegym.evaluation.binding import TrainedAgent
from queuegym.evaluation.export.graph import PolicyGraph, is_sb3_policy
from queuegym.evaluation.problems import get_problem_spec
from queuegym.evaluation.rebinding import replace_references
from queuegym.evaluation.training_env import apply_wrappers

STEPS_PER_ROLLOUT = 256
OVERLOAD_FACTOR = 100.0
BATCH_SIZE = 7  # differs from the batch sizes that are used for the export
# Both are relative to the magnitude of a logit, or to 1 if that is smaller.
LOGIT_TOLERANCE = 1e-3
TIE_TOLERANCE = 1e-5


class ActionMismatchError(InputError):
    """The exported agent selected another action than the live one."""


def has_custom_selection(policy: object) -> bool:
    """Return whether a user's `act` or `predict` selects the actions of `policy`."""
    return not is_logit_module(policy) and not is_sb3_policy(policy)


def verify_agent(live: TrainedAgent, graph: PolicyGraph, saved: SavedAgent) -> None:
    """Raise InputError unless `saved` selects the actions of `live`, and its model computes the logits of `graph`."""
    is_custom, submodules = has_custom_selection(live.target), list(graph.modules())
    if is_custom:
        replace_references(live.target, _reject_generator)
    problem_spec = get_problem_spec(live.problem_name)
    env = problem_spec.env_class(live.stack.base_envs[0].simulator.get_workloads()[0], **live.env_options)
    live_agent, saved_agent = live.make_agent(env), OnnxAgent(saved, saved, env)
    get_wrapped_mask = get_mask_function(apply_wrappers(live.stack, live.stack.wrappers, env)[0])
    ignores_masks = any(isinstance(wrapper, EveryActionLegal) for wrapper in live.stack.wrappers)
    generator_states, tie_count = _get_generator_states(), 0
    steps: list[tuple[Observation, NDArray[np.bool_]]] = []
    for observation in _sample_observations(env, saved_agent.act):
        mask = env.action_masks()
        if not np.array_equal(get_wrapped_mask(), mask | ignores_masks):
            raise InputError("The agent cannot be saved, because a wrapper changes the action masks.")
        expected, actual = int(np.asarray(live_agent.act(observation.copy())).item()), saved_agent.act(observation)
        if not steps or actual != expected:
            _reject_random_draws(generator_states)
        if actual != expected:
            candidates = mask | (saved.network["action_selection"] != BEST_LEGAL)
            if is_custom or expected not in _find_tied_actions(saved_agent, observation, mask, candidates):
                raise ActionMismatchError(
                    f"The agent cannot be saved: at step {len(steps)} of the verification it selected action "
                    f"{expected}, and its export selected {actual}. It must select the highest logit of forward, "
                    "without randomness or state between steps, and a module with `act` must be in eval mode."
                )
            tie_count += 1
        steps.append((observation, mask))
    _reject_random_draws(generator_states)
    with use_eval_mode(submodules):
        _compare_logits(graph, saved_agent, *(np.stack(arrays) for arrays in zip(*steps, strict=True)))
    if tie_count:
        logging.getLogger("queuegym").warning(
            "At %d of %d verified steps, the highest logits differ only by rounding, and the saved agent selected "
            "another of those actions. Its metrics can differ from the live agent's.",
            tie_count,
            len(steps),
        )


def _sample_observations(env: QueueEnv, act: Callable[[Observation], int]) -> Iterator[Observation]:
    """Step `env` and yield its observations: under `act`, and then with long queues.

    The queue grows under overload, and under the last legal action, which is `pass` where that exists.
    """
    rng = np.random.default_rng(0)

    def select_random_action(_: Observation) -> int:
        return int(rng.choice(np.flatnonzero(env.action_masks())))

    def select_last_action(_: Observation) -> int:
        return int(np.flatnonzero(env.action_masks())[-1])

    for seed, select_action in enumerate((act, select_random_action, select_last_action)):
        if seed == 1 and "load" in env.config.get_option_names():
            env.set_load(OVERLOAD_FACTOR)
        observation, _ = env.reset(seed=seed)
        for _ in range(STEPS_PER_ROLLOUT):
            yield observation
            observation, _, terminated, _, _ = env.step(select_action(observation))
            if terminated:
                observation, _ = env.reset()


def _find_tied_actions(
    agent: OnnxAgent, observation: Observation, mask: NDArray[np.bool_], candidates: NDArray[np.bool_]
) -> list[int]:
    """Return the actions that `agent` could select if its logits were rounded differently."""
    logits = agent.model.compute_logits(observation[None], mask[None])[0]
    is_tied = candidates & np.isclose(logits, logits[candidates].max(), TIE_TOLERANCE, TIE_TOLERANCE)
    return [agent.replace_action(0, int(action)) for action in np.flatnonzero(is_tied)]


def _compare_logits(graph: PolicyGraph, agent: OnnxAgent, observations: Observation, masks: NDArray[np.bool_]) -> None:
    """Compare the logits of the legal actions in batches, as vector environments compute them."""
    for start in range(0, len(masks), BATCH_SIZE):
        batch = observations[start : start + BATCH_SIZE], masks[start : start + BATCH_SIZE]
        rows = zip(*(torch.tensor(array[:, None], device=graph.device) for array in batch), strict=True)
        expected = torch.cat([graph(*row) for row in rows]).numpy(force=True)[batch[1]]
        actual = agent.model.compute_logits(*batch)[batch[1]]
        if not np.allclose(actual, expected, LOGIT_TOLERANCE, LOGIT_TOLERANCE):
            raise InputError(
                "The agent cannot be saved: its export computes other logits. forward must depend only on each "
                "row of its arguments, without state between steps."
            )


def _get_generator_states() -> bytes:
    device_states = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []  # type: ignore[no-untyped-call]
    torch_states = [state.numpy().tobytes() for state in (torch.get_rng_state(), *device_states)]
    return pickle.dumps((random.getstate(), np.random.get_state(), torch_states))


def _reject_random_draws(initial_states: bytes) -> None:
    if _get_generator_states() != initial_states:
        raise InputError("The agent cannot be saved, because it is stochastic: it draws from a global generator.")


def _reject_generator(value: Any) -> Any:
    if isinstance(value, np.random.Generator | np.random.RandomState | random.Random | torch.Generator):
        raise InputError("The agent cannot be saved, because it may be stochastic: it holds a random generator.")
    return value

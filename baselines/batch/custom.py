"""EASY backfilling ordered by a user's scoring function."""

from collections.abc import Callable
from functools import partial
from typing import Any

from queuegym.baselines.batch.heuristic import HeuristicAgent
from queuegym.baselines.batch.ordered import BACKFILL, OrderedHeuristic, QueueState
from queuegym.baselines.batch.orders import CUSTOM, STATIC_CUSTOM
from queuegym.baselines.batch.user_score import NanScoreError
from queuegym.batch.state import Cluster
from queuegym.batch.user_functions import (
    WaitingJob,
    compile_waiting_job_function,
    describe_exception,
    make_submitted_job,
)
from queuegym.envs.layout import Observation
from queuegym.envs.single import QueueEnv
from queuegym.errors import InputError
from queuegym.jit.user_rule import COMPILE_ERRORS, UserRule
from queuegym.protocols import Result

type ScoreFunction = Callable[[WaitingJob], float]


class CustomOrder(OrderedHeuristic):
    """Orders the queue by ascending `score`, which is compiled if Numba supports it and otherwise called in Python."""

    def __init__(self, score: ScoreFunction, limit: int | None = None, mode: int = BACKFILL) -> None:
        self._rule = UserRule(score, 1, "one argument, the waiting job", _compile_score)
        self._callback = partial(_score_in_python, self._rule)
        super().__init__(CUSTOM, mode, limit)

    def make_state(self, cluster: Cluster) -> QueueState:
        queue = super().make_state(cluster)
        self.link_function(queue)
        return queue

    def link_function(self, queue: QueueState) -> None:
        """Store the function's address in `queue`. It is valid in this process, while this object is alive."""
        settings, compiled = queue.settings, self._rule.compiled
        settings["is_python"] = compiled is None
        settings["order"], settings["function"] = (
            (CUSTOM, id(self._callback)) if compiled is None else (compiled[0], compiled[1].address)
        )

    def make_agent(self, env: Any) -> HeuristicAgent:
        self._get_validated_simulator(env)
        return _CustomAgent(self, env)

    def replay(self, env: QueueEnv, episode_seed: int = 0) -> Result:
        try:
            return super().replay(env, episode_seed)
        except NanScoreError:
            raise self.make_nan_error() from None

    def make_nan_error(self) -> InputError:
        return InputError(
            f"{self._rule.name} failed for some job: it returned NaN, divided by zero or raised an exception."
        )


def _compile_score(function: ScoreFunction) -> tuple[int, Any]:
    """Return the order (STATIC_CUSTOM if `function` reads only constant fields) and the C function."""
    try:
        return STATIC_CUSTOM, compile_waiting_job_function(function, make_submitted_job)
    except COMPILE_ERRORS:
        return CUSTOM, compile_waiting_job_function(function)


def _score_in_python(rule: UserRule[Any], *fields: float) -> float:
    job = WaitingJob(*fields)
    try:
        return float(rule.function(job))
    except Exception as error:
        raise InputError(f"{rule.name} failed with {describe_exception(error, job)}") from error


class _CustomAgent(HeuristicAgent):
    heuristic: CustomOrder

    def select_action(self, env_index: int, observation: Observation) -> int:
        try:
            return super().select_action(env_index, observation)
        except BaseException as error:
            self._policy_states.pop(env_index, None)  # the kernel may have left the ranking partly updated
            if isinstance(error, NanScoreError):
                raise self.heuristic.make_nan_error() from None
            raise

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for queue, _ in self._policy_states.values():
            self.heuristic.link_function(queue)

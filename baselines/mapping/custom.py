"""Algorithm 1 with a user-defined function as the task metric."""

import math
from functools import cached_property, partial
from typing import Any

import numba

from queuegym.baselines.mapping.greedy import BatchRule, Loop, Metric, build_greedy_loop, score_min_min
from queuegym.baselines.mapping.mapper import Batch, Plan
from queuegym.errors import InputError
from queuegym.jit.interpreted import run_interpreted
from queuegym.jit.user_rule import UserRule
from queuegym.mapping.instance import Floats

_SIGNATURE = numba.float64(numba.float64, numba.float64, numba.float64[::1])


class CustomRule(BatchRule):
    """Compiles `metric(best, second, completions)` if Numba supports it, and otherwise calls it in object mode."""

    def __init__(self, metric: Metric, reads: int | None = None) -> None:
        self._rule = UserRule(metric, 3, "three arguments: best, second and completions", _compile_metric)
        super().__init__(score_min_min, reads)  # `_get_loop` replaces the metric

    def plan(self, batch: Batch) -> Plan:
        try:
            return super().plan(batch)
        except Exception as error:
            raise InputError(f"{self._rule.name} failed with {type(error).__name__}: {error}.") from error

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled_loop"}

    def _get_loop(self) -> Loop:
        return self._compiled_loop

    @cached_property
    def _compiled_loop(self) -> Loop:
        score = self._rule.compiled or _make_callback(self._rule.function)

        def compute_checked_score(best: float, second: float, completions: Floats) -> float:
            value: float = score(best, second, completions)
            if math.isnan(value):
                raise ValueError("it returned NaN. A completion time is inf where the task cannot run")
            return value

        loop: Loop = numba.njit(build_greedy_loop(numba.njit(compute_checked_score)))
        return partial(run_interpreted, loop) if numba.config.DISABLE_JIT else loop


def _compile_metric(metric: Metric) -> Metric:
    compiled: Metric = numba.njit(_SIGNATURE, boundscheck=True, error_model="numpy")(metric)
    return compiled


def _make_callback(metric: Metric) -> Metric:
    def call_metric(best: float, second: float, completions: Floats) -> float:
        with numba.objmode(value="float64"):
            value = float(metric(best, second, completions))
        return value  # noqa: RET504 (an objmode block cannot return)

    compiled: Metric = numba.njit(call_metric)
    return compiled

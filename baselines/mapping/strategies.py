"""The heuristics without options, by name. `adaptive`, `pools` and `wqaco` are composed from them."""

from collections.abc import Callable
from functools import partial

from queuegym.baselines.mapping.greedy import BatchRule, MinMin, score_max_min, score_sufferage
from queuegym.baselines.mapping.immediate import SequentialMapper
from queuegym.baselines.mapping.mapper import Mapper

STRATEGIES: dict[str, Callable[[], Mapper]] = {
    "earliest-first": partial(SequentialMapper, use_ready_time=True, use_run_time=True),
    "lightest-loaded": partial(SequentialMapper, use_ready_time=True, use_run_time=False),
    "met": partial(SequentialMapper, use_ready_time=False, use_run_time=True),
    "fcfs": partial(SequentialMapper, use_ready_time=True, use_run_time=False, remaps=True),
    "min-min": MinMin,
    "max-min": partial(BatchRule, score_max_min, reads=1),
    "sufferage": partial(BatchRule, score_sufferage, reads=2),
}

"""The agent specs of Mapping-v0."""

from collections.abc import Callable
from functools import partial

from queuegym.baselines.agent_spec import (
    SEED_OPTION,
    AgentOption,
    AgentSpec,
    make_choice_parser,
    make_optional_parser,
    parse_count,
    parse_flag,
    parse_positive,
)
from queuegym.baselines.mapping.adaptive import AdaptiveMapper
from queuegym.baselines.mapping.custom import CustomRule
from queuegym.baselines.mapping.greedy import Metric
from queuegym.baselines.mapping.mapper import Mapper
from queuegym.baselines.mapping.pools import PoolMapper
from queuegym.baselines.mapping.search import DEFAULT_CHAIN_COUNT, LocalSearch
from queuegym.baselines.mapping.strategies import STRATEGIES
from queuegym.baselines.mapping.wqaco import Wqaco
from queuegym.baselines.random_policy import make_random_spec
from queuegym.envs.mapping.config import MODES
from queuegym.envs.mapping.reward import OBJECTIVES

_SAHOO, _BRAUN = "Sahoo and Ekka", "Braun et al. 2001"
_ENV_OPTION_HELP = "sets the environment option of the same name"


def _make_strategy_spec(name: str, description: str, source: str) -> AgentSpec:
    return AgentSpec(name, STRATEGIES[name], description, source)


def _build_with_objective(build: Callable[[], Mapper], objective: str | None) -> Mapper:
    mapper = build()
    mapper.env_options = {"objective": objective} if objective else {}
    return mapper


def make_rule_spec(metric: Metric) -> AgentSpec:
    reads_option = AgentOption(
        make_optional_parser(parse_count),
        "none",
        "1 or 2: the number of best completion times that the rule reads",
    )
    return AgentSpec("", partial(CustomRule, metric), "", "", {"reads": reads_option})


MAPPING_AGENTS = (
    make_random_spec(
        mode=AgentOption(make_optional_parser(make_choice_parser(*MODES)), "none", _ENV_OPTION_HELP),
        interval=AgentOption(make_optional_parser(parse_positive), "none", _ENV_OPTION_HELP),
        window=AgentOption(make_optional_parser(parse_count), "none", _ENV_OPTION_HELP),
        require_qos=AgentOption(parse_flag, "no", _ENV_OPTION_HELP),
    ),
    _make_strategy_spec("earliest-first", "Maps each arrival to the machine with the minimum completion time", _SAHOO),
    _make_strategy_spec("lightest-loaded", "Maps each arrival to the machine with the least queued work", _SAHOO),
    _make_strategy_spec("met", "Maps each arrival to the machine with the minimum execution time", _BRAUN),
    _make_strategy_spec("fcfs", "Maps the oldest task to the machine with the earliest ready time; remaps", _SAHOO),
    _make_strategy_spec("min-min", "Maps the task with the lowest minimum completion time first", _SAHOO),
    _make_strategy_spec("max-min", "Maps the task with the highest minimum completion time first", _SAHOO),
    _make_strategy_spec(
        "sufferage",
        "Maps the task with the largest gap between its two best completion times first",
        "Maheswaran et al. 1999",
    ),
    AgentSpec(
        "wqaco",
        Wqaco,
        "Ant colony weighted by cost, RAM and deadline",
        "Manoranjitham",
        {
            "evaporation": AgentOption(parse_positive, "0.1", "the pheromone evaporation rate in Equations 3 and 4"),
            "divert": AgentOption(parse_flag, "yes", "if a task's best machine is busy, use its best idle machine"),
        },
    ),
    AgentSpec(
        "adaptive",
        partial(_build_with_objective, AdaptiveMapper),
        "Selects a strategy for the current load at each mapping event",
        f"outlined by {_SAHOO}",
        {"objective": AgentOption(make_optional_parser(make_choice_parser(*OBJECTIVES[:2])), "none", _ENV_OPTION_HELP)},
    ),
    AgentSpec(
        "pools",
        PoolMapper,
        "A global scheduler over machine pools, each with a local scheduler",
        f"outlined by {_SAHOO}",
        {
            "size": AgentOption(parse_count, "4", "the number of machines per pool"),
            "top": AgentOption(make_choice_parser(*STRATEGIES), "earliest-first", "the global scheduler"),
            "local": AgentOption(make_choice_parser(*STRATEGIES), "min-min", "the local schedulers"),
        },
    ),
    AgentSpec(
        "local-search",
        LocalSearch,
        "Simulated annealing from the rounded LP solution; close to the best known makespans",
        "",
        {
            "chains": AgentOption(
                parse_count,
                str(DEFAULT_CHAIN_COUNT),
                "the number of ejection chains to try for a batch of 512 tasks or more",
            ),
            "seed": SEED_OPTION,
        },
    ),
)

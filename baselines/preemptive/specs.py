"""The agent specs of Preemptive-v0."""

from functools import partial

from queuegym.baselines.agent_spec import (
    AgentOption,
    AgentSpec,
    make_choice_parser,
    make_optional_parser,
    parse_count,
    parse_flag,
)
from queuegym.baselines.preemptive.fullest_plan import FullestPlan
from queuegym.baselines.preemptive.heuristic import Heuristic
from queuegym.baselines.random_policy import make_random_spec
from queuegym.preemptive.rules import EDF, FCFS, WAITING_LIMIT

_ADMIT_OPTIONS = {
    "admit": AgentOption(
        make_choice_parser("servable", "all"),
        "servable",
        "admit all arrivals, or only those that the rule can serve together with the queue",
    )
}

PREEMPTIVE_AGENTS = (
    make_random_spec(
        window=AgentOption(make_optional_parser(parse_count), "none", "sets the environment option of the same name"),
        assisted=AgentOption(parse_flag, "no", "sets the environment option of the same name"),
    ),
    AgentSpec(
        "fcfs", partial(Heuristic, FCFS), "Oldest first; blocking, and without interruptions", "", _ADMIT_OPTIONS
    ),
    AgentSpec("edf", partial(Heuristic, EDF), "Earliest deadline first, with interruptions", "", _ADMIT_OPTIONS),
    AgentSpec(
        "waiting-limit",
        partial(Heuristic, WAITING_LIMIT),
        "Least remaining waiting time first, with interruptions",
        "Sahakyan and Vardanyan",
        _ADMIT_OPTIONS,
    ),
    AgentSpec("fullest-plan", FullestPlan, "Selects the feasible plan with the highest discounted utilisation", ""),
)

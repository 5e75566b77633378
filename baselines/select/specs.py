"""The names, descriptions and options of the agents of ClusterSelect-v0."""

from collections.abc import Callable
from functools import partial
from typing import Any

from queuegym.baselines.agent_spec import AgentSpec
from queuegym.baselines.batch.custom import CustomOrder
from queuegym.baselines.batch.specs import BLOCKING_ORDERS, WINDOW_OPTION, make_limit_option
from queuegym.baselines.random_policy import make_random_spec
from queuegym.baselines.select.rules import EasyBaseline, SelectionRule, make_selection_rule

SELECT_AGENTS = (
    make_random_spec(window=WINDOW_OPTION),
    *(
        AgentSpec(name, partial(make_selection_rule, order), description, source, make_limit_option())
        for name, order, description, source in BLOCKING_ORDERS
    ),
    AgentSpec("easy", EasyBaseline, "Oldest first, with backfilling even if backfill is off", "Lifka 1995"),
)


def make_custom_rule_spec(score: Callable[..., Any]) -> AgentSpec:
    return AgentSpec("", lambda limit: SelectionRule(CustomOrder(score, limit)), "", "", make_limit_option())

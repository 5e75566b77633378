"""The agent specs of the forecasting policies."""

from queuegym.baselines.agent_spec import (
    SEED_OPTION,
    AgentOption,
    AgentSpec,
    make_choice_parser,
    make_optional_parser,
    parse_duration_option,
    parse_flag,
    parse_positive,
)
from queuegym.baselines.batch.specs import DAP_PAPER
from queuegym.baselines.dap.reserving import PROBABILITY_THRESHOLDS, Dap
from queuegym.baselines.dap.selective import ClairvoyantDap, SelectiveDap

_FORECASTS_OPTION = AgentOption(parse_flag, "yes", "whether to use forecasts; `no` is conservative backfilling")
# Chosen on the validation splits of the five benchmark logs.
_SELECTIVE_OPTIONS = {
    "window": AgentOption(parse_duration_option, "12h", "the maximum gap between two jobs of a burst"),
    "margin": AgentOption(parse_positive, "10", "the minimum ratio of expected gain to cost"),
    "idle_margin": AgentOption(
        make_optional_parser(parse_positive), "10000", "`margin` for reservations that leave CPUs idle"
    ),
    "patience": AgentOption(parse_duration_option, "24h", "the wait after which a job always gets a reservation"),
}

DAP = AgentSpec(
    "dap",
    Dap,
    "Conservative, with reservations for jobs forecast from patterns",
    DAP_PAPER,
    {
        "rule": AgentOption(
            make_choice_parser(*PROBABILITY_THRESHOLDS),
            "binary",
            "`binary` reserves from probability 0.5; `bands` holds from 0.4 and reserves from 0.8",
        ),
        "architecture": AgentOption(make_choice_parser(*"abcd"), "b", "the network, as in the paper's Table 1"),
        "penalty": AgentOption(parse_positive, "0.1", "the lambda of the paper's Equation 4"),
        "tolerance": AgentOption(
            parse_duration_option, "15min", "the maximum difference between submit time and due time"
        ),
        "online": AgentOption(parse_flag, "yes", "whether training continues during the replay"),
        "forecasts": _FORECASTS_OPTION,
        "seed": SEED_OPTION,
    },
    is_heuristic=False,
)

FORECASTING_AGENTS = (
    DAP,
    AgentSpec(
        "dap-selective",
        SelectiveDap,
        "Conservative, with reservations for forecast bursts if the gain exceeds the cost",
        "",
        {
            **_SELECTIVE_OPTIONS,
            "forecasts": _FORECASTS_OPTION,
            "shuffle": AgentOption(parse_flag, "no", "a control: permute the forecasts' times at random"),
            "seed": SEED_OPTION,
        },
        is_heuristic=False,
    ),
    AgentSpec(
        "dap-clairvoyant",
        ClairvoyantDap,
        "dap-selective with the true arrivals of short jobs",
        "",
        _SELECTIVE_OPTIONS,
        is_heuristic=False,
    ),
)

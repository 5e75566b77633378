"""The names, descriptions and options of the batch heuristics."""

from dataclasses import replace
from functools import partial
from typing import Any

from queuegym.baselines.agent_spec import (
    SEED_OPTION,
    AgentOption,
    AgentSpec,
    make_optional_parser,
    parse_count,
    parse_duration_option,
    parse_flag,
)
from queuegym.baselines.batch import orders
from queuegym.baselines.batch.conservative import ConservativeBackfilling
from queuegym.baselines.batch.easy_plus_plus import EasyPlusPlus
from queuegym.baselines.batch.gaps import BEST_FIT, BEST_SCORE, EARLIEST, PlanningHeuristic
from queuegym.baselines.batch.ordered import BACKFILL, BACKFILL_BEHIND_OLDEST, BLOCK, SKIP, OrderedHeuristic
from queuegym.baselines.batch.site_selection import (
    CHEAPEST,
    JOB_PROFILE,
    LEAST_LOADED,
    TIMELINE,
    SiteSelectionHeuristic,
)
from queuegym.baselines.policy import Policy
from queuegym.baselines.random_policy import make_random_spec

DAP_PAPER = "Gritsenko et al. 2015"
ALEA = "Alea 3.1"
_WAITING_LIMIT_PAPER = "Sahakyan and Vardanyan"
_TSAFRIR = "Tsafrir et al. 2007"
_TANG = "Tang et al. 2009"
_CARASTAN = "Carastan-Santos and de Camargo 2017"


def make_limit_option(default: str = "none") -> dict[str, AgentOption]:
    """Return the `limit` option of the ordered heuristics."""
    return {
        "limit": AgentOption(
            make_optional_parser(parse_duration_option),
            default,
            "jobs that have waited longer than this get priority, oldest first",
        )
    }


# These are also the selection rules of ClusterSelect-v0.
BLOCKING_ORDERS = (
    ("fcfs", orders.FCFS, "Oldest first", DAP_PAPER),
    ("lcfs", orders.LCFS, "Newest first", DAP_PAPER),
    ("sjf", orders.SJF, "Shortest request first", DAP_PAPER),
    ("ljf", orders.LJF, "Longest request first", _WAITING_LIMIT_PAPER),
    ("smallest-first", orders.SMALLEST, "Fewest CPUs first", DAP_PAPER),
    ("edf", orders.EDF, "Earliest deadline (submit + 2 x request) first", DAP_PAPER),
    ("fairshare", orders.FAIRSHARE, "Lowest decayed usage first", _WAITING_LIMIT_PAPER),
    ("wfp3", orders.WFP3, "Highest (wait / request)^3 x CPUs first", _TANG),
    ("unicep", orders.UNICEP, "Highest wait / (log2(CPUs + 1) x request) first", _TANG),
    ("f1", orders.F1, "Lowest fitted score of log(request), CPUs and submit time first", _CARASTAN),
)
_ORDERED_SPECS = (
    *((name, order, BLOCK, f"{description}; blocking", source) for name, order, description, source in BLOCKING_ORDERS),
    ("first-fit", orders.FCFS, SKIP, "Any job that fits, oldest first", DAP_PAPER),
    ("easy", orders.FCFS, BACKFILL, "Backfills jobs that do not delay the oldest job", "Lifka 1995"),
    ("easy-sjbf", orders.SJF, BACKFILL_BEHIND_OLDEST, "EASY, backfilling the shortest request first", _TSAFRIR),
    ("easy-sjf", orders.SJF, BACKFILL, "EASY by shortest request", _CARASTAN),
    ("easy-saf", orders.SAF, BACKFILL, "EASY by smallest area, request x CPUs", ""),
    ("easy-wfp3", orders.WFP3, BACKFILL, "EASY by highest (wait / request)^3 x CPUs", _TANG),
    ("easy-unicep", orders.UNICEP, BACKFILL, "EASY by highest wait / (log2(CPUs + 1) x request)", _TANG),
    ("easy-fairshare", orders.FAIRSHARE, BACKFILL, "EASY by lowest decayed usage", ""),
    ("easy-f1", orders.F1, BACKFILL, "EASY by a fitted score of log(request), CPUs and submit time", _CARASTAN),
    ("easy-f2", orders.F2, BACKFILL, "EASY by a fitted score of sqrt(request), CPUs and submit time", _CARASTAN),
    ("easy-f3", orders.F3, BACKFILL, "EASY by a fitted score of area and submit time", _CARASTAN),
    ("easy-f4", orders.F4, BACKFILL, "EASY by a fitted score of request, sqrt(CPUs) and submit time", _CARASTAN),
)

_ENV_OPTION = "passed to the environment"
WINDOW_OPTION = AgentOption(make_optional_parser(parse_count), "none", _ENV_OPTION)

BATCH_AGENTS = (
    make_random_spec(
        window=WINDOW_OPTION,
        reservation_depth=AgentOption(make_optional_parser(parse_count), "none", _ENV_OPTION),
        work_conserving=AgentOption(parse_flag, "no", _ENV_OPTION),
        starvation_limit=AgentOption(make_optional_parser(parse_duration_option), "none", _ENV_OPTION),
    ),
    *(
        AgentSpec(name, partial(OrderedHeuristic, order, mode), description, source, make_limit_option())
        for name, order, mode, description, source in _ORDERED_SPECS
    ),
    AgentSpec(
        "easy++", EasyPlusPlus, "EASY-SJBF, planning with the user's last two run times", _TSAFRIR, make_limit_option()
    ),
    AgentSpec(
        "pbs-pro",
        partial(OrderedHeuristic, orders.PBS, SKIP),
        "Any job that fits, by priority, then usage; holds a starving job",
        ALEA,
        make_limit_option("24h"),
    ),
    AgentSpec("conservative", ConservativeBackfilling, "A reservation for every job", "Mu'alem and Feitelson 2001"),
    AgentSpec("esg", partial(PlanningHeuristic, EARLIEST), "Plans each job into the earliest gap", ALEA),
    AgentSpec("bsg", partial(PlanningHeuristic, BEST_FIT), "Plans each job into the best-fit gap", DAP_PAPER),
    AgentSpec(
        "best-gap",
        partial(PlanningHeuristic, BEST_SCORE),
        "Plans each job at the best site; equals esg on one site",
        ALEA,
    ),
    AgentSpec(
        "tabu",
        partial(PlanningHeuristic, BEST_SCORE),
        "best-gap, improved by a tabu search every 5 minutes",
        ALEA,
        {
            "draws": AgentOption(parse_count, "100", "the maximum number of jobs sampled per search"),
            "seed": SEED_OPTION,
        },
    ),
)

_TIMELINE_PAPER = "TimeLine paper"
_CRITICAL_OPTION = {
    "critical": AgentOption(parse_count, "16", "jobs with fewer CPUs than this stay in their home time zone")
}
_JOB_PROFILE_OPTIONS = {
    "time": AgentOption(parse_duration_option, "4h", "the threshold for the mean request of the waiting jobs"),
    "jobs": AgentOption(parse_count, "20", "the threshold for the number of waiting jobs"),
    "busy_only": AgentOption(parse_flag, "no", "use TimeLine only when both thresholds are exceeded"),
    "site": AgentOption(parse_count, "0", "the index of the site whose local time defines daytime"),
}
SITE_SELECTION_AGENTS = (
    AgentSpec(
        "timeline",
        partial(SiteSelectionHeuristic, TIMELINE),
        "Sends large jobs to sites in off-peak hours",
        _TIMELINE_PAPER,
        _CRITICAL_OPTION,
    ),
    AgentSpec(
        "job-profile",
        partial(SiteSelectionHeuristic, JOB_PROFILE),
        "TimeLine by day; by night FCFS below both thresholds, else EDF",
        _TIMELINE_PAPER,
        _CRITICAL_OPTION | _JOB_PROFILE_OPTIONS,
    ),
    AgentSpec(
        "least-loaded",
        partial(SiteSelectionHeuristic, LEAST_LOADED),
        "EASY, at the site with the largest fraction of free CPUs",
        "",
    ),
    AgentSpec(
        "cheapest",
        partial(SiteSelectionHeuristic, CHEAPEST),
        "EASY, at the site with the lowest current price / speed",
        "",
    ),
)


def add_confined_option(spec: AgentSpec) -> AgentSpec:
    """Return `spec` with the Grid-v0 option `confined`, which restricts each job to its home site."""

    def build_policy(confined: bool, **options: Any) -> Policy:
        policy = spec.build(**options)
        if confined:
            policy.env_options = {**policy.env_options, "confined": True}
        return policy

    option = AgentOption(parse_flag, "no", "whether jobs must run at their home site")
    return replace(spec, build=build_policy, options={**spec.options, "confined": option})

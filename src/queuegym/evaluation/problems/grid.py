"""The problem spec of Grid-v0."""

from dataclasses import replace

from queuegym.baselines.batch.specs import BATCH_AGENTS, SITE_SELECTION_AGENTS, add_confined_option
from queuegym.baselines.dap.specs import FORECASTING_AGENTS
from queuegym.evaluation.problem_spec import LOG_OPTIONS, Column, ProblemSource
from queuegym.evaluation.problems import cluster
from queuegym.workloads.grid_loading import load_grid
from queuegym.workloads.workload import GridWorkload, Workload


def _load_problem(source: ProblemSource) -> GridWorkload:
    if source.path is None:
        source.reject_options("--env grid without a log", "cpus", *LOG_OPTIONS)
    elif source.sites is not None and str(source.sites) != "partitions":
        source.reject_options("--env grid with --sites", "cpus")
    grid = load_grid(source.path, source.sites, source.homes, cpus=source.cpus, **source.get_log_options())
    return grid if source.load is None else grid.scale_load(source.load)


def _describe_grid(workload: Workload) -> str:
    site_count = len(workload.sites)
    return f"{cluster.describe_workload(workload)} at {site_count:,} site{'s' * (site_count > 1)}"


SPEC = replace(
    cluster.SPEC,
    name="grid",
    env_id="queuegym/Grid-v0",
    agents=tuple(map(add_confined_option, (*BATCH_AGENTS, *FORECASTING_AGENTS, *SITE_SELECTION_AGENTS))),
    default_agents=("random", "fcfs", "easy", "easy:confined=yes", *(spec.name for spec in SITE_SELECTION_AGENTS)),
    columns=(*cluster.SPEC.columns, Column("cost", "Cost", ",.0f"), Column("moved_share", "Moved", ".0%")),
    accepts=lambda problem: isinstance(problem, GridWorkload) or cluster.accepts_problem(problem),
    load=_load_problem,
    describe=_describe_grid,
    make_custom_agent_spec=lambda score: add_confined_option(cluster.make_custom_agent_spec(score)),
)

"""The simulator's state, in two parts: `Cluster`, which agents may read, and `HiddenState`, which they may not."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.jit import (
    Bool,
    Float32,
    Float64,
    Int16,
    Int32,
    Int64,
    Records,
    Records2D,
    Struct,
    inlined,
    make_record_dtype,
)
from queuegym.workloads.forecasts import FORECAST_EVENT_DTYPE, ForecastEvent
from queuegym.workloads.localtime import TRANSITION_DTYPE, Transition

NONE = -1  # the null job index or site index
NEVER = 2**62  # a time later than any event
RELEASE_MODULUS = 2**31  # so that `release_count` fits in `Job.checked_release_count`
MAX_FORECASTS = 512  # the maximum number of active forecast jobs

# The values of `Job.status`.
WAITING, HELD, RESERVED, RUNNING, FINISHED = range(5)


class JobRequest(Protocol):
    """The fields that are known at submission, common to `Job` and `TraceJob`."""

    submit: int
    request: int
    priority: int
    cpus: int
    user: int
    home: int


class Job(Struct, Protocol):
    """A job that has arrived, or a forecast job. Keep it at 80 bytes: 88 slows EASY replays by 5-15%."""

    submit: Int64
    request: Int64
    start: Int64  # the start of its allocation, actual or reserved; NEVER if it has none
    execution_start: Int64  # `start` plus the transfer delay
    priority: Int64  # Slurm's priorities are unsigned 32-bit integers
    checked_release_count: Int32  # `ClusterState.release_count` when a search last found no earlier start
    cpus: Int32
    user: Int32
    next: Int32  # the queue is a doubly linked list in arrival order
    previous: Int32
    next_held: Int32
    # Set at completion: the run time, and the same user's previously finished job.
    run: Float32
    previous_finished_job: Int32
    site: Int16
    home: Int16
    status: Int16


class SiteState(Struct, Protocol):
    cpus: Int64
    speed: Float64
    peak_price: Float64
    off_peak_price: Float64
    # Indices into `HiddenState.transitions`: the first row of the site's time zone, and the current row.
    first_transition_index: Int64
    transition_index: Int64
    offset: Int64  # local time minus log time
    delay: Int64  # the transfer delay for jobs from other sites
    # The remaining fields are private to `resources` and `profile`.
    free: Int64  # CPUs that are not allocated at the current time
    step_count: Int64  # the length of the site's profile
    # A cache of the last failed allocation check: only `bottleneck_free_cpus` are free at `bottleneck_time`.
    bottleneck_time: Int64
    bottleneck_free_cpus: Int64


class ProfileStep(Struct, Protocol):
    time: Int64
    change: Int64  # in the number of free CPUs


class User(Struct, Protocol):
    id: Int64  # the user ID in the log
    home: Int64  # the home site of the user's latest job
    finished_count: Int64
    last_finished: Int64  # the index of the last finished job; NONE if none finished in this episode
    last_end: Int64
    last_run: Int64
    run_before_last: Int64
    # Exponential moving averages over the user's finished jobs.
    accuracy: Float64  # run time / request
    brevity: Float64  # min(1, 10 s / run time): the job's weight in bounded slowdown
    log_usage: Float64  # log2 of the decayed usage, normalised to `ClusterState.origin` so that it needs no updates


class ForecastDetails(Struct, Protocol):
    """The fields that a forecast job has in addition to those of `Job`."""

    request: Int64
    expires: Int64
    probability: Float64


class ClusterState(Struct, Protocol):
    now: Int64
    origin: Int64  # the log's first submit time, history included
    week_offset: Int64
    next_transition_time: Int64  # the next change of any site's UTC offset
    episode: Int64  # the number of resets
    job_count: Int64  # the number of jobs in the episode
    arrived_count: Int64
    started_count: Int64
    running_count: Int64
    reservation_count: Int64  # the number of jobs with a hold or a reservation
    oldest: Int64  # the head of the queue
    newest: Int64  # the tail of the queue
    first_held: Int64
    first_start_candidate: Int64  # no older waiting job can start
    next_reservation_time: Int64  # the earliest start time of any reservation
    last_completion: Int64
    release_count: Int64  # the number of resource releases modulo RELEASE_MODULUS; only compared for equality
    busy_cpus: Int64
    queued_cpus: Int64
    total_cpus: Int64
    highest_price: Float64
    first_forecast: Int64
    free_list_head: Int64  # the head of the list of reusable forecast rows
    active_forecast_count: Int64
    forecasts_unshown: Int64  # forecasts dropped because MAX_FORECASTS were active
    # Forecasts with a reservation that were matched by an arrival, and those that expired.
    forecasts_met: Int64
    forecasts_missed: Int64
    idle_for_forecasts: Float64  # CPU-seconds
    confined: Bool  # whether jobs must run at their home site


class TraceJob(Struct, Protocol):
    """A job as recorded in the log."""

    submit: Int64
    run: Int64
    request: Int64
    priority: Int64
    cpus: Int32
    user: Int32
    home: Int32
    row: Int32  # its index in the scenario's trace


class Completion(Struct, Protocol):
    time: Int64
    job: Int64


class Cursor(Struct, Protocol):
    first: Int64  # the trace index of the episode's first job
    scheduled_completion_count: Int64  # the number of started jobs already added to `HiddenState.completions`
    unscored_count: Int64  # the episode's first jobs, which were already running at a warm start
    scenario_index: Int64
    load: Float64  # the factor on the scenario's arrival rate


JOB_DTYPE = make_record_dtype(Job)
SITE_DTYPE = make_record_dtype(SiteState)
PROFILE_STEP_DTYPE = make_record_dtype(ProfileStep)
USER_DTYPE = make_record_dtype(User)
FORECAST_DTYPE = make_record_dtype(ForecastDetails)
CLUSTER_STATE_DTYPE = make_record_dtype(ClusterState)
TRACE_DTYPE = make_record_dtype(TraceJob)
COMPLETION_DTYPE = make_record_dtype(Completion)
CURSOR_DTYPE = make_record_dtype(Cursor)


class Cluster(NamedTuple):
    """The state that policies may read. Jobs are indexed in arrival order, from 0 in each episode."""

    state: Records[ClusterState]  # length 1
    jobs: Records[Job]  # filled as jobs arrive; rows from `job_count` on are forecast jobs
    forecasts: Records[ForecastDetails]  # one row per forecast job
    sites: Records[SiteState]
    profile: Records2D[ProfileStep]  # one row per site; private to `resources`
    users: Records[User]
    start_order: NDArray[np.int32]  # job indices in start order


class HiddenState(NamedTuple):
    """Future arrivals and actual run times."""

    trace: Records[TraceJob]  # the episode's jobs, from index `Cursor.first`
    forecast_events: Records[ForecastEvent]
    transitions: Records[Transition]  # changes of the sites' UTC offsets
    completions: Records[Completion]  # of the running jobs, in descending order of time
    cursor: Records[Cursor]  # length 1


class StateCapacity(NamedTuple):
    """The array lengths that one episode needs."""

    jobs: int
    running_jobs: int
    users: int
    sites: int
    transitions: int
    trace_rows: int  # 0 if all episodes read one shared trace


def allocate_state(num_envs: int, capacity: StateCapacity, shared_trace: Any) -> tuple[Cluster, HiddenState]:
    """Allocate `num_envs` episodes, as arrays with a leading axis of sub-environments."""
    row_count = capacity.jobs + MAX_FORECASTS
    cluster = Cluster(
        state=np.zeros((num_envs, 1), CLUSTER_STATE_DTYPE),
        jobs=np.zeros((num_envs, row_count), JOB_DTYPE),
        forecasts=np.zeros((num_envs, MAX_FORECASTS), FORECAST_DTYPE),
        sites=np.zeros((num_envs, capacity.sites), SITE_DTYPE),
        profile=np.zeros((num_envs, capacity.sites, 2 * row_count), PROFILE_STEP_DTYPE),
        users=np.zeros((num_envs, capacity.users), USER_DTYPE),
        start_order=np.zeros((num_envs, capacity.jobs), np.int32),
    )
    return cluster, HiddenState(
        trace=np.zeros((num_envs, capacity.trace_rows), TRACE_DTYPE) if capacity.trace_rows else shared_trace[None],
        forecast_events=np.empty(0, FORECAST_EVENT_DTYPE),
        transitions=np.zeros((num_envs, capacity.transitions), TRANSITION_DTYPE),
        completions=np.zeros((num_envs, capacity.running_jobs), COMPLETION_DTYPE),
        cursor=np.zeros((num_envs, 1), CURSOR_DTYPE),
    )


@inlined
def get_cluster(clusters: Cluster, env_index: int) -> Cluster:
    """Return views of one sub-environment's part of the `Cluster` from `allocate_state`."""
    batched: Any = clusters
    return Cluster(
        batched.state[env_index],
        batched.jobs[env_index],
        batched.forecasts[env_index],
        batched.sites[env_index],
        batched.profile[env_index],
        batched.users[env_index],
        batched.start_order[env_index],
    )


@inlined
def get_hidden_state(hidden_states: HiddenState, env_index: int) -> HiddenState:
    """Return views of one sub-environment's part of the `HiddenState` from `allocate_state`."""
    batched: Any = hidden_states
    return HiddenState(
        batched.trace[min(env_index, len(batched.trace) - 1)],
        batched.forecast_events,
        batched.transitions[env_index],
        batched.completions[env_index],
        batched.cursor[env_index],
    )

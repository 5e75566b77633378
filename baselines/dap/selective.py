"""`dap-selective`: conservative backfilling that reserves for forecast bursts if the gain exceeds the cost.

The gain is the slowdown that a reservation saves its job, and the cost is the slowdown that it adds to the waiting
jobs. While any forecast is beneficial:
- The waiting jobs of the burst are planned first.
- The burst's next job gets a reservation, if that is still beneficial with its CPUs idle until it arrives.
- Other jobs backfill, but only the oldest and those at the wait limit (option `patience`) get new reservations.
"""

from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.baselines.batch.conservative import QUEUE_SCAN_DTYPE, QueueScan, select_conservative_action
from queuegym.baselines.dap.bursts import BurstForecaster
from queuegym.baselines.dap.reserving import ForecastingHeuristic
from queuegym.batch.actions import RESERVE, START, Action
from queuegym.batch.forecast_jobs import get_forecast
from queuegym.batch.metrics import SLOWDOWN_RUN_TIME_BOUND
from queuegym.batch.queries import find_earlier_start
from queuegym.batch.resources import get_job_size
from queuegym.batch.state import NONE, RUNNING, WAITING, Cluster
from queuegym.jit import Bool, Float64, Int64, Records, Struct, inlined, make_record_dtype
from queuegym.units import HOUR, MINUTE
from queuegym.workloads.forecasts import FORECAST_EVENT_DTYPE, ForecastEvent, record_forecasts
from queuegym.workloads.workload import Workload

MIN_EXPECTED_WAIT = HOUR
MAX_CLAIRVOYANT_RUN_TIME = MINUTE  # for longer jobs, the idle CPUs cost more than the reservation gains


class SelectiveRound(Struct, Protocol):
    """The options, and the estimates and list positions of the current decision point."""

    margin: Float64  # the minimum ratio of gain to cost
    idle_margin: Float64  # the same for a reservation that leaves CPUs idle
    wait_limit: Int64  # the wait after which a job always gets a reservation
    time: Int64
    next_member: Int64
    next_forecast: Int64
    cpu_second_cost: Float64  # the slowdown that one reserved CPU-second adds to the waiting jobs
    expected_wait: Float64  # of a job without a reservation
    has_beneficial_forecast: Bool


SELECTIVE_ROUND_DTYPE = make_record_dtype(SelectiveRound)


class SelectiveState(NamedTuple):
    rounds: Records[SelectiveRound]  # one element
    queue_scans: Records[QueueScan]
    last_forecast_time: NDArray[np.int64]  # per user, the last decision point with an active forecast


@inlined
def _estimate_slowdown_rate(cluster: Cluster, job: int) -> float:
    """Return the expected bounded slowdown that one second of waiting adds to `job`."""
    record = cluster.jobs[job]
    return float(
        max(
            cluster.users[record.user].brevity / SLOWDOWN_RUN_TIME_BOUND,
            1 / max(record.request, SLOWDOWN_RUN_TIME_BOUND),
        )
    )


@inlined
def _is_reservation_beneficial(
    current_round: SelectiveRound, cluster: Cluster, job: int, probability: float, idle_seconds: int, margin: float
) -> bool:
    record = cluster.jobs[job]
    user = cluster.users[record.user]
    run = min(record.request, (user.last_run + user.run_before_last) / 2) if user.finished_count > 0 else record.request
    return bool(
        probability * _estimate_slowdown_rate(cluster, job) * current_round.expected_wait
        > margin * current_round.cpu_second_cost * get_job_size(cluster, job) * (run + idle_seconds)
    )


@inlined
def _start_round(policy_state: SelectiveState, cluster: Cluster) -> None:
    current_round, state = policy_state.rounds[0], cluster.state[0]
    (
        current_round.time,
        current_round.has_beneficial_forecast,
        current_round.next_member,
        current_round.next_forecast,
    ) = state.now, False, NONE, state.first_forecast
    current_round.cpu_second_cost = current_round.expected_wait = 0.0
    if state.first_forecast == NONE:
        return
    job = state.oldest
    while job != NONE:
        current_round.cpu_second_cost += _estimate_slowdown_rate(cluster, job) / state.total_cpus
        job = cluster.jobs[job].next
    if state.oldest != NONE:
        current_round.expected_wait = max(state.now - cluster.jobs[state.oldest].submit, MIN_EXPECTED_WAIT)
    job = state.first_forecast
    while job != NONE:
        policy_state.last_forecast_time[cluster.jobs[job].user] = state.now
        current_round.has_beneficial_forecast |= _is_reservation_beneficial(
            current_round, cluster, job, get_forecast(cluster, job).probability, 0, current_round.margin
        )
        job = cluster.jobs[job].next
    current_round.next_member = state.oldest


@inlined
def select_selective_action(policy_state: SelectiveState, cluster: Cluster) -> Action:
    current_round, state = policy_state.rounds[0], cluster.state[0]
    if current_round.time != state.now:
        _start_round(policy_state, cluster)
    while current_round.next_member != NONE:
        job, record = current_round.next_member, cluster.jobs[current_round.next_member]
        current_round.next_member = record.next
        in_burst = record.status < RUNNING and policy_state.last_forecast_time[record.user] == state.now
        if in_burst and _is_reservation_beneficial(current_round, cluster, job, 1.0, 0, current_round.margin):
            site, time = find_earlier_start(cluster, job)
            if site != NONE:
                return Action(START if time == state.now else RESERVE, job, site, time)
    while current_round.next_forecast != NONE:
        job, record = current_round.next_forecast, cluster.jobs[current_round.next_forecast]
        current_round.next_forecast = record.next
        forecast = get_forecast(cluster, job)
        idle_seconds = forecast.expires - max(state.now, record.submit)
        if _is_reservation_beneficial(
            current_round,
            cluster,
            job,
            forecast.probability,
            idle_seconds,
            current_round.idle_margin if idle_seconds else current_round.margin,
        ):
            site, time = find_earlier_start(cluster, job)
            if site != NONE:
                return Action(RESERVE, job, site, time)
    while True:
        action = select_conservative_action(policy_state.queue_scans, cluster)
        is_new_reservation = action.action_type == RESERVE and cluster.jobs[action.job].status == WAITING
        if not (is_new_reservation and current_round.has_beneficial_forecast):
            return action
        if action.job == state.oldest or state.now - cluster.jobs[action.job].submit >= current_round.wait_limit:
            return action


class SelectiveDap(ForecastingHeuristic):
    """The `dap-selective` policy. `shuffle` permutes the forecasts' times, as a control for the forecaster."""

    select_action = staticmethod(select_selective_action)

    def __init__(
        self,
        window: int,
        margin: float,
        idle_margin: float | None,
        patience: int,
        forecasts: bool = True,
        shuffle: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(forecasts)
        self._make_forecaster = partial(BurstForecaster, window)
        self._margins = (margin if forecasts else np.inf), (idle_margin if forecasts and idle_margin else np.inf)
        self._wait_limit, self._shuffle, self._seed = patience, shuffle, seed
        self.clairvoyant = shuffle  # a permuted forecast can precede the job that it was made from

    def make_forecast_events(self, workload: Workload) -> Records[ForecastEvent]:
        events = np.asarray(record_forecasts(self._make_forecaster(), workload))
        if self._shuffle:
            fields = ["request", "cpus", "user", "probability", "priority"]
            events[fields] = np.random.default_rng(self._seed).permutation(events)[fields]
        return events

    def make_state(self, cluster: Cluster) -> SelectiveState:
        rounds = np.array([(*self._margins, self._wait_limit, NONE, NONE, NONE, 0, 0, False)], SELECTIVE_ROUND_DTYPE)
        return SelectiveState(rounds, np.full(1, NONE, QUEUE_SCAN_DTYPE), np.full(len(cluster.users), NONE))


class ClairvoyantDap(SelectiveDap):
    """`SelectiveDap` with exact forecasts of the jobs that run for at most `MAX_CLAIRVOYANT_RUN_TIME`."""

    def __init__(self, window: int, margin: float, idle_margin: float | None, patience: int) -> None:
        super().__init__(window, margin, idle_margin, patience)
        self._lead_time, self.clairvoyant = window, True

    def make_forecast_events(self, workload: Workload) -> Records[ForecastEvent]:
        jobs = workload.jobs[workload.jobs["run"] <= MAX_CLAIRVOYANT_RUN_TIME]
        exact_events = np.empty(len(jobs), FORECAST_EVENT_DTYPE)
        for name in ("submit", "request", "cpus", "user", "priority"):
            exact_events[name] = jobs[name]
        exact_events["issued"], exact_events["expires"], exact_events["probability"] = (
            exact_events["submit"] - self._lead_time,
            exact_events["submit"],
            1.0,
        )
        events = np.concatenate([super().make_forecast_events(workload), exact_events])
        return events[np.argsort(events["issued"], kind="stable")]

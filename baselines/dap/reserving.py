"""Conservative backfilling with reservations for forecast jobs. Without forecasts it equals `conservative`."""

import logging
from abc import abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np

from queuegym.baselines.batch.conservative import QUEUE_SCAN_DTYPE, QueueScan, select_conservative_action
from queuegym.baselines.batch.heuristic import Heuristic, HeuristicAgent
from queuegym.batch.actions import HOLD, PASS, RESERVE, Action, make_pass_action
from queuegym.batch.forecast_jobs import get_forecast
from queuegym.batch.queries import find_earlier_start, find_oldest_startable_job
from queuegym.batch.state import NONE, WAITING, Cluster
from queuegym.envs.single import QueueEnv
from queuegym.jit import Float64, Int64, Records, Struct, inlined, make_record_dtype
from queuegym.protocols import Result
from queuegym.workloads.forecasts import FORECAST_EVENT_DTYPE, ForecastEvent, record_forecasts
from queuegym.workloads.workload import Workload

# The minimum probability for a hold, and for a reservation.
PROBABILITY_THRESHOLDS = {"binary": (0.5, 0.5), "bands": (0.4, 0.8)}


class DapRound(Struct, Protocol):
    """The thresholds, and the position in the list of forecast jobs at the current decision point."""

    hold_threshold: Float64
    reserve_threshold: Float64
    time: Int64
    next_to_hold: Int64
    next_to_reserve: Int64


DAP_ROUND_DTYPE = make_record_dtype(DapRound)


class DapState(NamedTuple):
    rounds: Records[DapRound]  # one element
    queue_scans: Records[QueueScan]


@inlined
def select_dap_action(policy_state: DapState, cluster: Cluster) -> Action:
    """Return the next action. A decision point has the holds, then conservative's actions, then the reservations."""
    current_round, state = policy_state.rounds[0], cluster.state[0]
    if current_round.time != state.now:
        current_round.time, current_round.next_to_hold, current_round.next_to_reserve = (
            state.now,
            state.first_forecast,
            state.first_forecast,
        )
    while current_round.next_to_hold != NONE:
        job, record = current_round.next_to_hold, cluster.jobs[current_round.next_to_hold]
        current_round.next_to_hold = record.next
        should_hold = (
            current_round.hold_threshold <= get_forecast(cluster, job).probability < current_round.reserve_threshold
        )
        if (
            should_hold
            and record.status == WAITING
            and find_oldest_startable_job(cluster) != NONE
            and not _has_priority_arrival(cluster, job)
        ):
            site, time = find_earlier_start(cluster, job)
            if site != NONE:
                return Action(HOLD, job, site, time)
    action = select_conservative_action(policy_state.queue_scans, cluster)
    if action.action_type != PASS:
        return action
    while current_round.next_to_reserve != NONE:
        job = current_round.next_to_reserve
        current_round.next_to_reserve = cluster.jobs[job].next
        if get_forecast(cluster, job).probability >= current_round.reserve_threshold:
            site, time = find_earlier_start(cluster, job)
            if site != NONE:
                return Action(RESERVE, job, site, time)
    return make_pass_action()


@inlined
def _has_priority_arrival(cluster: Cluster, forecast_job: int) -> bool:
    """Return whether a job that arrived at the current time has at least the priority of `forecast_job`."""
    job = cluster.state[0].newest
    while job != NONE and cluster.jobs[job].submit == cluster.state[0].now:
        if cluster.jobs[job].priority >= cluster.jobs[forecast_job].priority:
            return True
        job = cluster.jobs[job].previous
    return False


class ForecastingHeuristic(Heuristic):
    """A heuristic that installs its own forecasts if the environment has no forecaster."""

    max_reservations = None
    clairvoyant = False

    def __init__(self, forecasts: bool) -> None:
        self._uses_forecasts = forecasts

    @abstractmethod
    def make_forecast_events(self, workload: Workload) -> Records[ForecastEvent]:
        """Return the forecasts for `workload`, sorted by issue time."""

    def make_agent(self, env: Any) -> HeuristicAgent:
        self._install_forecasts(env)
        return super().make_agent(env)

    def replay(self, env: QueueEnv, episode_seed: int = 0) -> Result:
        self._install_forecasts(env)
        return super().replay(env, episode_seed)

    def _install_forecasts(self, env: Any) -> None:
        simulator = self._get_validated_simulator(env)
        if simulator.has_forecaster:
            return
        workload, logger = simulator.scenario.workload, logging.getLogger("queuegym")
        events = self.make_forecast_events(workload) if self._uses_forecasts else np.empty(0, FORECAST_EVENT_DTYPE)
        if self._uses_forecasts and not len(events):
            logger.warning(
                "%s has too few recurring jobs to forecast from, so the policy equals conservative backfilling.",
                workload.name,
            )
        elif self._uses_forecasts and workload.jobs["user"].max() < 0:
            logger.warning("%s has no user ids, so all its jobs are forecast as one user's.", workload.name)
        simulator.set_forecast_events(events, self.clairvoyant)


class Dap(ForecastingHeuristic):
    """The paper's method. `settings` are the other arguments of `DapForecaster`."""

    select_action = staticmethod(select_dap_action)

    def __init__(self, rule: str = "binary", forecasts: bool = True, **settings: Any) -> None:
        super().__init__(forecasts)
        self._thresholds, self.settings = PROBABILITY_THRESHOLDS[rule], settings
        if not forecasts:
            self._thresholds = (np.inf, np.inf)

    def make_forecast_events(self, workload: Workload) -> Records[ForecastEvent]:
        from queuegym.baselines.dap.forecaster import DapForecaster  # imports PyTorch

        return record_forecasts(DapForecaster(**self.settings), workload)

    def make_state(self, cluster: Cluster) -> DapState:
        return DapState(
            np.array([(*self._thresholds, NONE, NONE, NONE)], DAP_ROUND_DTYPE), np.full(1, NONE, QUEUE_SCAN_DTYPE)
        )

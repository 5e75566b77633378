"""Site selection heuristics: least loaded, cheapest, and the TimeLine paper's Figure 1 and Table 1 (job profile)."""

from typing import NamedTuple, Protocol

import numpy as np

from queuegym.baselines.batch.heuristic import Heuristic
from queuegym.baselines.batch.ordered import BACKFILL, BLOCK, OrderedHeuristic, QueueState, select_ordered_action
from queuegym.baselines.batch.orders import EDF, FCFS
from queuegym.baselines.batch.queue_settings import QueueSettings
from queuegym.batch.actions import START, Action, make_pass_action
from queuegym.batch.queries import can_start_now, get_current_price, get_eligible_sites, get_site_sort_key
from queuegym.batch.resources import get_free_cpus, get_job_size, get_max_free_cpus, get_site_capacity
from queuegym.batch.state import NONE, Cluster
from queuegym.errors import validate_integer
from queuegym.jit import Bool, Float64, Int64, Records, Struct, inlined, make_record_dtype
from queuegym.units import DAY
from queuegym.workloads.localtime import PEAK_END, PEAK_START, is_peak

TIMELINE, JOB_PROFILE, LEAST_LOADED, CHEAPEST = range(4)


class SiteSelectionSettings(Struct, Protocol):
    method: Int64
    critical_size: Int64  # TimeLine keeps smaller jobs in their home time zone
    # Job-profile selection's thresholds, and the site whose local time it uses.
    request_threshold: Float64
    job_count_threshold: Int64
    busy_only: Bool
    site: Int64
    # The progress of the pass over the queue at the decision point `scan_time`.
    scan_time: Int64
    uses_timeline: Bool
    next_job: Int64


SITE_SELECTION_DTYPE = make_record_dtype(SiteSelectionSettings)


class SiteSelectionState(NamedTuple):
    settings: Records[SiteSelectionSettings]  # length 1
    queue: QueueState


@inlined
def select_site_action(policy_state: SiteSelectionState, cluster: Cluster) -> Action:
    settings, state = policy_state.settings[0], cluster.state[0]
    if state.oldest == NONE:
        return make_pass_action()
    if settings.scan_time != state.now:
        settings.scan_time, settings.next_job = state.now, state.oldest
        if settings.method == JOB_PROFILE:
            _select_job_profile_policy(settings, policy_state.queue.settings[0], cluster)
    if settings.uses_timeline:
        return _select_timeline_action(settings, cluster)
    action = select_ordered_action(policy_state.queue, cluster)
    if action.action_type != START or settings.method == JOB_PROFILE:
        return action
    return Action(START, action.job, _find_preferred_site(cluster, action.job, settings.method == CHEAPEST), state.now)


@inlined
def _select_job_profile_policy(
    settings: SiteSelectionSettings, queue_settings: QueueSettings, cluster: Cluster
) -> None:
    """Select TimeLine, FCFS or EDF by the paper's Table 1, with requests as the processing times of Equation 1."""
    state = cluster.state[0]
    waiting_count, total_request, job = state.arrived_count - state.started_count, 0.0, state.oldest
    while job != NONE:
        total_request, job = total_request + cluster.jobs[job].request, cluster.jobs[job].next
    mean_request = total_request / waiting_count
    is_daytime = PEAK_START < (state.now + cluster.sites[settings.site].offset) % DAY < PEAK_END
    is_busy = mean_request > settings.request_threshold and waiting_count > settings.job_count_threshold
    settings.uses_timeline = is_daytime and (is_busy or not settings.busy_only)
    queue_settings.order = (
        FCFS if mean_request < settings.request_threshold and waiting_count < settings.job_count_threshold else EDF
    )


@inlined
def _select_timeline_action(settings: SiteSelectionSettings, cluster: Cluster) -> Action:
    """Start the next job in arrival order for which TimeLine finds a site, skipping the others."""
    max_free_cpus = get_max_free_cpus(cluster)
    while settings.next_job != NONE and max_free_cpus > 0:
        job = settings.next_job
        settings.next_job = cluster.jobs[job].next
        site = (
            _find_timeline_site(cluster, job, settings.critical_size)
            if get_job_size(cluster, job) <= max_free_cpus
            else NONE
        )
        if site != NONE:
            return Action(START, job, site, cluster.state[0].now)
    return make_pass_action()


@inlined
def _find_timeline_site(cluster: Cluster, job: int, critical_size: int) -> int:
    """Return the site at which TimeLine starts `job` now, or NONE."""
    home, size = cluster.jobs[job].home, get_job_size(cluster, job)
    home_offset, should_migrate = cluster.sites[home].offset, False
    if size >= critical_size:
        for site in get_eligible_sites(cluster, job):
            should_migrate |= cluster.sites[site].offset != home_offset and get_site_capacity(cluster, site) >= size
    if not should_migrate and can_start_now(cluster, job, home):
        return home
    best_site, best_key = NONE, (False, 0)
    for site in get_eligible_sites(cluster, job):
        local_time = cluster.state[0].now + cluster.sites[site].offset
        # Prefer off-peak sites, by time since the peak ended; then peak sites, by time until it ends.
        off_peak_elapsed = (local_time - PEAK_END) % DAY
        key = is_peak(local_time), -off_peak_elapsed if is_peak(local_time) else off_peak_elapsed
        is_candidate = (cluster.sites[site].offset != home_offset) == should_migrate
        if is_candidate and (best_site == NONE or key < best_key) and can_start_now(cluster, job, site):
            best_site, best_key = site, key
    return best_site


@inlined
def _find_preferred_site(cluster: Cluster, job: int, by_cost: bool) -> int:
    """Return the cheapest (if `by_cost`) or least loaded site at which `job` can start now, or NONE."""
    best_site, best_key = NONE, (0.0, (0, 0.0))
    for site in get_eligible_sites(cluster, job):
        if by_cost:
            score = get_current_price(cluster, site) / cluster.sites[site].speed
        else:
            score = 1 - get_free_cpus(cluster, site) / get_site_capacity(cluster, site)
        key = score, get_site_sort_key(cluster, job, site, 0)
        if (best_site == NONE or key < best_key) and can_start_now(cluster, job, site):
            best_site, best_key = site, key
    return best_site


class SiteSelectionHeuristic(Heuristic):
    select_action = staticmethod(select_site_action)

    def __init__(
        self, method: int, critical: int = 0, time: int = 0, jobs: int = 0, busy_only: bool = False, site: int = 0
    ) -> None:
        self._settings = (method, critical, time, jobs, busy_only, site, NONE, method == TIMELINE, NONE)
        self._ordered, self._site = OrderedHeuristic(FCFS, BLOCK if method == JOB_PROFILE else BACKFILL), site
        self.work_conserving = method in (LEAST_LOADED, CHEAPEST)
        self.max_reservations = self._ordered.max_reservations if self.work_conserving else 0

    def make_state(self, cluster: Cluster) -> SiteSelectionState:
        validate_integer("job-profile's site", self._site, 0, len(cluster.sites) - 1)
        return SiteSelectionState(np.array([self._settings], SITE_SELECTION_DTYPE), self._ordered.make_state(cluster))

"""Observations of Cluster-v0 and Grid-v0. These kernels have no access to `HiddenState`."""

import numpy as np

from queuegym.batch.forecast_jobs import get_forecast
from queuegym.batch.metrics import SLOWDOWN_RUN_TIME_BOUND
from queuegym.batch.queries import get_current_price, is_forecast
from queuegym.batch.resources import (
    advance_profile_scan,
    get_free_cpus,
    get_job_size,
    get_site_capacity,
    get_transfer_delay,
    start_profile_scan,
)
from queuegym.batch.state import HELD, NONE, RESERVED, Cluster
from queuegym.batch.user_functions import call_waiting_job_function, make_waiting_job
from queuegym.envs.cluster.actions import ACTION_TYPES, Page
from queuegym.envs.layout import Layout, Observation, scale_logarithmically, write_features
from queuegym.jit import inlined
from queuegym.jit.addresses import call_python_object, read_int64
from queuegym.units import DAY, HOUR, MINUTE, WEEK
from queuegym.workloads.localtime import is_peak

JOB_FEATURES = (
    "present",
    "wait",
    "request",
    "width",
    "log_width",
    "priority",
    "held",
    "reserved",
    "user_last_run",
    "user_run_before_last",
    "user_accuracy",
    "user_brevity",
)
PLACEMENT_FEATURES = ("fits", "time_to_start")
HORIZONS = (15 * MINUTE, HOUR, 4 * HOUR, 12 * HOUR, DAY, 3 * DAY)
SITE_FEATURES = ("free", "log_free", "free_15min", "free_1h", "free_4h", "free_12h", "free_1d", "free_3d")
GLOBAL_FEATURES = (
    "queue_length",
    "queued_width",
    "oldest_wait",
    "bookings",
    "jobs_before_page",
    "jobs_after_page",
    "day_sine",
    "day_cosine",
    "time_of_week",
)

GRID_PLACEMENT_FEATURES = ("is_home", "transfer", "site_width")
GRID_SITE_FEATURES = ("size", "speed", "delay", "price", "is_peak", "local_sine", "local_cosine")

_JOB_SIZE, _PLACEMENT_SIZE, _GRID_PLACEMENT_SIZE = map(len, (JOB_FEATURES, PLACEMENT_FEATURES, GRID_PLACEMENT_FEATURES))
_MINUTES_PER_DAY = DAY // MINUTE
_DAY_SINE = (1 + np.sin(2 * np.pi * np.arange(_MINUTES_PER_DAY) / _MINUTES_PER_DAY)) / 2


def make_cluster_layout(window: int, site_count: int, is_grid: bool) -> Layout:
    placement_features = PLACEMENT_FEATURES + GRID_PLACEMENT_FEATURES * is_grid
    site_features = SITE_FEATURES + GRID_SITE_FEATURES * is_grid
    return Layout(
        window, site_count, ACTION_TYPES, ("pass",), JOB_FEATURES, placement_features, site_features, GLOBAL_FEATURES
    )


@inlined
def write_observation(cluster: Cluster, page: Page, observation: Observation) -> None:
    """Overwrite `observation` with the job, placement, site and global features of `page`."""
    _write_built_in_features(cluster, page, observation, _JOB_SIZE)


@inlined
def write_custom_observation(cluster: Cluster, page: Page, observation: Observation) -> None:
    """Write the observation with the user's job features, which are 0 for empty slots and forecast jobs."""
    state, paging_state = cluster.state[0], page.paging_state[0]
    job_size = _JOB_SIZE + paging_state.feature_count
    _write_built_in_features(cluster, page, observation, job_size)
    for index in range(paging_state.feature_count):
        address = read_int64(paging_state.feature_table, 2 * index)
        is_python = read_int64(paging_state.feature_table, 2 * index + 1) != 0
        for slot in range(len(page.jobs)):
            job = page.jobs[slot]
            if job == NONE or is_forecast(cluster, job):  # forecast jobs follow the waiting jobs
                break
            record = cluster.jobs[job]
            user = cluster.users[record.user]
            value = call_waiting_job_function(address, is_python, record, user, state)
            if not 0 <= value <= 1:
                failure = (float(index), float(cluster.start_order.ctypes.data), float(job), value)
                call_python_object(paging_state.error_handler, failure + make_waiting_job(record, user, state)[:])
            observation[np.uint64(slot * job_size + _JOB_SIZE + index)] = value


@inlined
def _write_built_in_features(cluster: Cluster, page: Page, observation: Observation, job_size: int) -> None:
    """Overwrite `observation`, which has `job_size` job features per slot."""
    state = cluster.state[0]
    window, site_count = page.starts.shape
    for index in range(len(observation)):
        observation[index] = 0.0
    cpu_scale, log_cpu_scale = 1 / state.total_cpus, 1 / scale_logarithmically(state.total_cpus)
    visible_count, is_grid = 0, page.paging_state[0].is_grid
    slot_size = site_count * (_PLACEMENT_SIZE + _GRID_PLACEMENT_SIZE * is_grid)
    while visible_count < window and page.jobs[visible_count] != NONE:
        job = page.jobs[visible_count]
        _write_job_features(cluster, job, cpu_scale, log_cpu_scale, observation, visible_count * job_size)
        offset = window * job_size + visible_count * slot_size
        for site in range(site_count):
            delay = page.starts[visible_count, site] - state.now
            offset = write_features(observation, offset, (1.0 if delay == 0 else 0.0, scale_logarithmically(delay)))
            if is_grid:
                offset = _write_grid_placement_features(cluster, job, site, observation, offset)
        visible_count += 1
    offset = window * (job_size + slot_size)
    for site in range(site_count):
        offset = _write_site_features(cluster, site, log_cpu_scale, observation, offset)
        if is_grid:
            offset = _write_grid_site_features(cluster, site, observation, offset)
    _write_global_features(cluster, page.paging_state[0].jobs_before_page, visible_count, observation, offset)


@inlined
def _write_job_features(
    cluster: Cluster, job: int, cpu_scale: float, log_cpu_scale: float, observation: Observation, offset: int
) -> None:
    record = cluster.jobs[job]
    user = cluster.users[record.user]
    has_history = user.finished_count > 0  # without history, the request is the run time estimate
    features = (
        min(max(get_forecast(cluster, job).probability, 0.01), 0.99) if is_forecast(cluster, job) else 1.0,
        0.0 if is_forecast(cluster, job) else scale_logarithmically(cluster.state[0].now - record.submit),
        scale_logarithmically(record.request),
        get_job_size(cluster, job) * cpu_scale,
        scale_logarithmically(get_job_size(cluster, job)) * log_cpu_scale,
        scale_logarithmically(max(record.priority, 0)),
        1.0 if record.status == HELD else 0.0,
        1.0 if record.status == RESERVED else 0.0,
        scale_logarithmically(user.last_run if has_history else record.request),
        scale_logarithmically(user.run_before_last if has_history else record.request),
        user.accuracy if has_history else 1.0,
        user.brevity if has_history else SLOWDOWN_RUN_TIME_BOUND / max(record.request, SLOWDOWN_RUN_TIME_BOUND),
    )
    write_features(observation, offset, features)


@inlined
def _write_site_features(
    cluster: Cluster, site: int, log_cpu_scale: float, observation: Observation, offset: int
) -> int:
    scan, cpu_scale = start_profile_scan(cluster, site), 1 / get_site_capacity(cluster, site)
    free = get_free_cpus(cluster, site)
    offset = write_features(observation, offset, (free * cpu_scale, scale_logarithmically(free) * log_cpu_scale))
    for horizon in HORIZONS:
        scan = advance_profile_scan(cluster, site, scan, cluster.state[0].now + horizon)
        offset = write_features(observation, offset, (scan[0] * cpu_scale,))
    return offset


@inlined
def _write_grid_placement_features(cluster: Cluster, job: int, site: int, observation: Observation, offset: int) -> int:
    features = (
        1.0 if site == cluster.jobs[job].home else 0.0,
        scale_logarithmically(get_transfer_delay(cluster, job, site)),
        min(1.0, get_job_size(cluster, job) / get_site_capacity(cluster, site)),
    )
    return write_features(observation, offset, features)


@inlined
def _write_grid_site_features(cluster: Cluster, site: int, observation: Observation, offset: int) -> int:
    state, record = cluster.state[0], cluster.sites[site]
    local_time = state.now + record.offset
    features = (
        get_site_capacity(cluster, site) / state.total_cpus,
        record.speed / (1 + record.speed),
        scale_logarithmically(record.delay),
        get_current_price(cluster, site) / state.highest_price,
        1.0 if is_peak(local_time) else 0.0,
        _DAY_SINE[local_time // MINUTE % _MINUTES_PER_DAY],
        _DAY_SINE[(local_time // MINUTE + _MINUTES_PER_DAY // 4) % _MINUTES_PER_DAY],
    )
    return write_features(observation, offset, features)


@inlined
def _write_global_features(
    cluster: Cluster, jobs_before_page: int, visible_count: int, observation: Observation, offset: int
) -> None:
    state = cluster.state[0]
    waiting_count = state.arrived_count - state.started_count
    time_of_week = (state.now + state.week_offset) % WEEK
    minute = time_of_week // MINUTE
    features = (
        scale_logarithmically(waiting_count),
        state.queued_cpus / (state.queued_cpus + 4 * state.total_cpus),
        scale_logarithmically(state.now - cluster.jobs[state.oldest].submit if waiting_count else 0),
        scale_logarithmically(state.reservation_count),
        scale_logarithmically(jobs_before_page),
        scale_logarithmically(waiting_count + state.active_forecast_count - jobs_before_page - visible_count),
        _DAY_SINE[minute % _MINUTES_PER_DAY],
        _DAY_SINE[(minute + _MINUTES_PER_DAY // 4) % _MINUTES_PER_DAY],
        time_of_week * (1 / WEEK),
    )
    write_features(observation, offset, features)

"""Forecast jobs: each is published, and then either matched by an arrival or removed at its expiry time.

They use the rows of `cluster.jobs` after the real jobs, in a separate linked list. They can be held or reserved, but
not started. An allocation lasts for the request plus the arrival window, so it covers any arrival in that window.
"""

from queuegym.batch.actions import RESERVE, START, Action, apply_action, cancel_reservation, reset_allocation_fields
from queuegym.batch.resources import find_earliest_start
from queuegym.batch.state import NEVER, NONE, RESERVED, WAITING, Cluster, ForecastDetails
from queuegym.jit import Records, inlined
from queuegym.workloads.forecasts import ForecastEvent


@inlined
def get_forecast(cluster: Cluster, job: int) -> ForecastDetails:
    return cluster.forecasts[job - cluster.state[0].job_count]


@inlined
def matches_forecast(cluster: Cluster, job: int, forecast_job: int) -> bool:
    """Return whether `job` has the user of `forecast_job`, and at most its size and request."""
    arrival, record = cluster.jobs[job], cluster.jobs[forecast_job]
    is_within_bounds = arrival.cpus <= record.cpus and arrival.request <= get_forecast(cluster, forecast_job).request
    return arrival.user == record.user and is_within_bounds


@inlined
def find_next_expiry(cluster: Cluster) -> int:
    """Return the earliest time at which the reservation of a forecast job expires, or NEVER."""
    next_expiry, job = NEVER, cluster.state[0].first_forecast
    while job != NONE:
        if cluster.jobs[job].status == RESERVED:
            next_expiry = min(next_expiry, get_forecast(cluster, job).expires + 1)
        job = cluster.jobs[job].next
    return next_expiry


@inlined
def match_and_expire_forecasts(cluster: Cluster, first_arrival: int) -> None:
    """Remove the expired forecasts, and transfer reservations to matching jobs from index `first_arrival` on."""
    state = cluster.state[0]
    job = state.first_forecast
    while job != NONE:
        record, next_job = cluster.jobs[job], cluster.jobs[job].next
        if get_forecast(cluster, job).expires < state.now:
            if record.status != WAITING:
                state.last_completion = state.now  # policies treat the release like a completion
                state.forecasts_missed += 1
            _remove_forecast(cluster, job)
        job = next_job
    for arrival in range(first_arrival, state.arrived_count):
        _match_arrival(cluster, arrival)


@inlined
def _match_arrival(cluster: Cluster, arrival: int) -> None:
    state = cluster.state[0]
    best_match, job = NONE, state.first_forecast
    while job != NONE:
        record = cluster.jobs[job]
        is_match = record.submit <= state.now and matches_forecast(cluster, arrival, job)
        if is_match and (best_match == NONE or record.start < cluster.jobs[best_match].start):
            best_match = job
        job = record.next
    if best_match == NONE:
        return
    site = cluster.jobs[best_match].site
    _remove_forecast(cluster, best_match)
    if site != NONE and (site == cluster.jobs[arrival].home or not state.confined):
        state.forecasts_met += 1
        time = find_earliest_start(cluster, arrival, site)
        apply_action(cluster, Action(START if time == state.now else RESERVE, arrival, site, time))


@inlined
def _remove_forecast(cluster: Cluster, job: int) -> None:
    state, record = cluster.state[0], cluster.jobs[job]
    if record.status != WAITING:
        cancel_reservation(cluster, job)
    if record.previous == NONE:
        state.first_forecast = record.next
    else:
        cluster.jobs[record.previous].next = record.next
    if record.next != NONE:
        cluster.jobs[record.next].previous = record.previous
    record.next, state.free_list_head = state.free_list_head, job
    state.active_forecast_count -= 1


@inlined
def publish_forecasts(cluster: Cluster, forecast_events: Records[ForecastEvent], since: int) -> None:
    """Add the unexpired forecasts issued in (since, now] to the front of the forecast list."""
    state = cluster.state[0]
    index, stop = 0, len(forecast_events)
    while index < stop:
        middle = (index + stop) // 2
        index, stop = (middle + 1, stop) if forecast_events[middle].issued <= since else (index, middle)
    while index < len(forecast_events) and forecast_events[index].issued <= state.now:
        if forecast_events[index].expires >= state.now:
            if state.active_forecast_count < len(cluster.forecasts):
                _add_forecast(cluster, forecast_events[index])
            else:
                state.forecasts_unshown += 1
        index += 1


@inlined
def _add_forecast(cluster: Cluster, event: ForecastEvent) -> None:
    state = cluster.state[0]
    job = state.free_list_head
    if job == NONE:  # the free list is empty, so use a new row
        job = state.job_count + state.active_forecast_count
    else:
        state.free_list_head = cluster.jobs[job].next
    record, forecast = cluster.jobs[job], get_forecast(cluster, job)
    record.submit = max(event.submit, state.now)
    record.request = event.request + event.expires - record.submit
    record.cpus, record.user, record.priority = event.cpus, event.user, event.priority
    record.home = cluster.users[event.user].home
    reset_allocation_fields(record)
    record.checked_release_count = NONE
    forecast.request, forecast.expires, forecast.probability = event.request, event.expires, event.probability
    record.previous, record.next = NONE, state.first_forecast
    if state.first_forecast != NONE:
        cluster.jobs[state.first_forecast].previous = job
    state.first_forecast = job
    state.active_forecast_count += 1

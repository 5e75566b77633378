"""Detection and extrapolation of patterns of recurring jobs (Sections 2.3 and 2.4)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, median_low
from typing import NamedTuple

import numpy as np

from queuegym.baselines.dap.linkage import Floats, Indices, cluster_upgma, compute_whitening_matrix
from queuegym.units import DAY, MINUTE, WEEK
from queuegym.workloads.forecasts import Arrival

MIN_PATTERN_LENGTH = 5  # jobs
MIN_CLUSTER_HEIGHT = 0.15  # in standard deviations
MIN_PERIOD = MINUTE
MIN_TOLERANCE = 2 * MINUTE
MIN_PERIODIC_FRACTION = 0.7  # of the due times that have a job, and of the cluster's jobs that are members
MAX_FALSE_PREDICTION_FRACTION = 0.2  # of a pattern's length; above it, the pattern expires
MAX_CONSECUTIVE_MISSES = 5  # a pattern expires at this count, regardless of the predictions

# The feature count of each clustering round: job attributes, then also time of day, then also time of week.
_FEATURE_COUNTS = (4, 6, 8)


class ObservedJob(NamedTuple):
    job: Arrival
    run: float  # estimated, unless the job had finished before the replay began
    origin: int = 0  # the log's first submit time, from which the phases of the day and the week are measured


class CandidateFeatures(NamedTuple):
    """The network's inputs for a candidate job."""

    priority: float
    cpus: float
    run: float
    group: float
    position: float
    period: float
    length: float


def compute_features(jobs: Sequence[ObservedJob]) -> Floats:
    columns = np.array(
        [(run, job.request, job.cpus, job.priority, job.submit - origin) for job, run, origin in jobs], float
    )
    day_phase, week_phase = 2 * np.pi * columns[:, 4] / DAY, 2 * np.pi * columns[:, 4] / WEEK
    return np.column_stack(
        [
            np.log(columns[:, :3]),
            columns[:, 3],
            np.sin(day_phase),
            np.cos(day_phase),
            np.sin(week_phase),
            np.cos(week_phase),
        ]
    )


def compute_whitening_matrices(jobs: Sequence[ObservedJob]) -> list[Floats]:
    features = compute_features(jobs)
    # The phases are scaled by the variance of a uniform phase (1/2), not by their variance in `jobs`.
    matrix = np.eye(features.shape[1]) * np.sqrt(2)
    matrix[: _FEATURE_COUNTS[0], : _FEATURE_COUNTS[0]] = compute_whitening_matrix(features[:, : _FEATURE_COUNTS[0]])
    return [matrix[:count, :count] for count in _FEATURE_COUNTS]


def compute_tolerance(period: float, max_tolerance: int) -> float:
    """Return the maximum difference between a matching job's submit time and its due time."""
    return min(period / 4, max_tolerance)


@dataclass(eq=False)
class Pattern:
    """A sequence of similar jobs of one user, and the candidate job that would continue it."""

    prototype: Arrival  # the paper's averaged task, with the maximum request and CPU count, so that any member fits
    min_cpus: int
    min_request: int
    run: float
    period: float
    tolerance: float
    is_periodic: bool
    submits: list[int]
    due_offset: float  # from `submits[0]`, so that rounding does not depend on where the log's clock starts
    position: int = 1  # of the candidate that is due, counting the pattern's first job as 0
    false_prediction_count: int = 0
    consecutive_miss_count: int = 0
    probability: float | None = field(default=None, repr=False)  # of that candidate, once it is forecast

    @property
    def features(self) -> CandidateFeatures:
        job = self.prototype
        return CandidateFeatures(
            job.priority, job.cpus, self.run, job.group, self.position, self.period, len(self.submits)
        )

    @property
    def due(self) -> float:
        return self.submits[0] + self.due_offset

    @property
    def window(self) -> tuple[int, int]:
        origin = self.submits[0]
        return origin + round(self.due_offset - self.tolerance), origin + round(self.due_offset + self.tolerance)

    @property
    def is_expired(self) -> bool:
        return (
            self.false_prediction_count > MAX_FALSE_PREDICTION_FRACTION * len(self.submits)
            or self.consecutive_miss_count >= MAX_CONSECUTIVE_MISSES
        )

    def matches_job(self, job: Arrival) -> bool:
        earliest, latest = self.window
        return (
            self.min_cpus <= job.cpus <= self.prototype.cpus
            and self.min_request <= job.request <= self.prototype.request
            and earliest <= job.submit <= latest
        )

    def advance_candidate(self, submit: int | None) -> None:
        """Advance to the next candidate. `submit` is the matching job's submit time, or None after a miss."""
        if submit is None:
            self.false_prediction_count += self.probability is not None and self.probability >= 0.5
            self.consecutive_miss_count += 1
        else:
            self.submits.append(submit)
            self.due_offset, self.consecutive_miss_count = submit - self.submits[0], 0
            if self.is_periodic:
                self.period = (submit - self.submits[0]) / self.position
        self.due_offset += self.period
        self.position += 1
        self.probability = None


def find_patterns(
    jobs: Sequence[ObservedJob], whitening_matrices: Sequence[Floats], max_tolerance: int
) -> Iterator[tuple[Pattern, list[int]]]:
    """Yield each pattern in one user's `jobs`, in its state after its first job, with the indices of its members.

    Clustering on time of day would split a six-hourly pattern into four. So the first rounds extract periodic
    patterns using fewer features. The last round uses all of the paper's features, and keeps every cluster.
    """
    features, remaining = compute_features(jobs), np.arange(len(jobs))
    is_matched = np.zeros(len(jobs), np.bool_)
    for matrix in whitening_matrices:
        if len(remaining) < MIN_PATTERN_LENGTH:
            return
        clusters = _cluster_points(features[remaining, : len(matrix)] @ matrix)
        for cluster in np.flatnonzero(np.bincount(clusters) >= MIN_PATTERN_LENGTH):
            members = remaining[clusters == cluster]
            submits = [jobs[member].job.submit for member in members]
            subsequences: list[tuple[Indices, float | None]]
            subsequences = [(members[run], period) for run, period in _find_periodic_runs(submits, max_tolerance)]
            if not subsequences and matrix is whitening_matrices[-1]:
                subsequences = [(members, None)]
            for indices, period in subsequences:
                is_matched[indices] = True
                yield _make_pattern([jobs[member] for member in indices], period, max_tolerance), indices.tolist()
        remaining = np.flatnonzero(~is_matched)


def _cluster_points(points: Floats) -> Indices:
    """Return each point's cluster. Nearly equal points are merged first, which avoids most distances in a burst."""
    cells: dict[bytes, int] = {}
    grid = np.floor(points / (MIN_CLUSTER_HEIGHT / 8)).astype(np.int64)
    cell_ids = np.array([cells.setdefault(row.tobytes(), len(cells)) for row in grid])
    representatives = np.unique(cell_ids, return_index=True)[1]
    return np.asarray(
        cluster_upgma(points[representatives], MIN_CLUSTER_HEIGHT, np.bincount(cell_ids).astype(float))[0][cell_ids]
    )


def _find_periodic_runs(submits: list[int], max_tolerance: int) -> Iterator[tuple[list[int], float]]:
    """Yield the indices and period of each subsequence of `submits` whose gaps are multiples of the median gap."""
    median_gap = median_low(later - earlier for earlier, later in pairwise(submits))
    if median_gap < MIN_PERIOD:
        return
    tolerance, first_index = compute_tolerance(median_gap, max_tolerance), 0
    while first_index <= len(submits) - MIN_PATTERN_LENGTH:
        member_indices, period_count = [first_index], 0
        for index in range(first_index + 1, len(submits)):
            gap = submits[index] - submits[member_indices[-1]]
            multiple = round(gap / median_gap)
            if multiple > MAX_CONSECUTIVE_MISSES:
                break
            if multiple > 0 and abs(gap - multiple * median_gap) <= tolerance:
                member_indices.append(index)
                period_count += multiple
        # The fractions reject subsequences that are periodic by chance.
        if len(member_indices) >= max(
            MIN_PATTERN_LENGTH,
            MIN_PERIODIC_FRACTION * period_count,
            MIN_PERIODIC_FRACTION * (member_indices[-1] - first_index),
        ):
            yield member_indices, (submits[member_indices[-1]] - submits[first_index]) / period_count
            first_index = member_indices[-1]
        first_index += 1


def _make_pattern(members: Sequence[ObservedJob], detected_period: float | None, max_tolerance: int) -> Pattern:
    jobs = [member.job for member in members]
    period = detected_period or max((jobs[-1].submit - jobs[0].submit) / (len(jobs) - 1), MIN_PERIOD)
    cpu_counts, requests = [job.cpus for job in jobs], [job.request for job in jobs]
    priority = round(fmean(job.priority for job in jobs))
    tolerance = compute_tolerance(period, max_tolerance)
    if detected_period:  # reserved CPUs are idle during the window, so less jitter gives a shorter window
        gaps = (later.submit - earlier.submit for earlier, later in pairwise(jobs))
        tolerance = min(tolerance, MIN_TOLERANCE + 2 * max(abs(gap - round(gap / period) * period) for gap in gaps))
    return Pattern(
        prototype=jobs[0]._replace(request=max(requests), cpus=max(cpu_counts), priority=priority),
        min_cpus=min(cpu_counts),
        min_request=min(requests),
        run=fmean(member.run for member in members),
        period=period,
        tolerance=tolerance,
        is_periodic=detected_period is not None,
        submits=[jobs[0].submit],
        due_offset=period,
    )

"""DAP's forecaster. It finds patterns and trains its network on the history, and then on each arrival."""

import heapq
import itertools
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from queuegym.baselines.dap.network import ARCHITECTURES, AppearanceNetwork, encode_features
from queuegym.baselines.dap.patterns import (
    MIN_PATTERN_LENGTH,
    CandidateFeatures,
    ObservedJob,
    Pattern,
    compute_whitening_matrices,
    find_patterns,
)
from queuegym.errors import make_unknown_name_error, validate_integer, validate_positive
from queuegym.units import MINUTE
from queuegym.workloads.forecasts import Arrival, Forecast, iter_arrivals

# These bounds make the cost per job independent of the log's length.
MAX_UNMATCHED_JOBS = 200  # per user: the latest jobs outside any pattern, which are searched for new patterns
MAX_SAMPLE_JOBS = 2000  # the latest jobs, whose covariance defines the Mahalanobis distance
MAX_TRAINING_EXAMPLES = 20_000  # older examples are discarded
MIN_JOBS, MIN_TRAINING_EXAMPLES = 50, 100
INITIAL_TRAINING_STEPS, RETRAINING_STEPS = 600, 250


class Outcome(NamedTuple):
    """The forecast for a candidate job, and whether the job arrived."""

    due: float
    features: CandidateFeatures
    probability: float
    appeared: bool
    appeared_last_time: bool


class DapForecaster:
    """The paper's forecaster, for `gym.make(..., forecaster=...)`.

    Args:
        architecture: A network of the paper's Table 1, "a" to "d".
        penalty: The L2 coefficient, lambda in the paper's Equation 4.
        tolerance: The maximum difference, in seconds, between a matching job's submit time and its due time.
        online: Whether pattern search and training continue after the history.
        seed: The seed of the initial weights and of the batches.
        weights: A trained network's state dict. If given, the network is not trained on the history.
        on_step: Called with the objective after each optimizer step.

    Raises:
        InputError: `architecture` is unknown, or `penalty` or `tolerance` is not positive.
    """

    def __init__(
        self,
        architecture: str = "b",
        penalty: float = 0.1,
        tolerance: int = 15 * MINUTE,
        online: bool = True,
        seed: int = 0,
        weights: Mapping[str, NDArray[np.float32]] | None = None,
        on_step: Callable[[float], None] = lambda objective: None,
    ) -> None:
        if architecture not in ARCHITECTURES:
            raise make_unknown_name_error("architecture", architecture, ARCHITECTURES)
        self.architecture, self.penalty = architecture, validate_positive("penalty", penalty)
        self.tolerance, self.online, self.seed = validate_integer("tolerance", tolerance, 1), online, seed
        self._weights, self._on_step = weights, on_step

    def begin(self, history: pd.DataFrame) -> None:
        """Reset the forecaster, and find patterns and train the network on the jobs in `history`."""
        self.network = AppearanceNetwork(self.architecture, self.seed)
        self.is_trained = self._weights is not None
        if self._weights is not None:
            self.network.load_state_dict({name: torch.tensor(value) for name, value in self._weights.items()})
        self.all_patterns: list[Pattern] = []  # including expired ones
        self.outcomes: list[Outcome] = []
        self.examples: deque[tuple[CandidateFeatures, bool]] = deque(maxlen=MAX_TRAINING_EXAMPLES)
        self._active_patterns: defaultdict[int, list[Pattern]] = defaultdict(list)  # by user
        self._unmatched_jobs: defaultdict[int, list[ObservedJob]] = defaultdict(list)
        self._unsearched_counts: Counter[int] = Counter()
        self._deadlines: list[tuple[int, int, int, Pattern]] = []  # a heap, by window end
        self._tie_breakers = itertools.count()
        self._sample: deque[ObservedJob] = deque(maxlen=MAX_SAMPLE_JOBS)
        self._job_count = self._new_example_count = self._next_whitening_job_count = 0
        self._request_accuracies = _compute_request_accuracies(history)

        self._is_searching, self._is_training = True, self._weights is None
        for job, run in zip(iter_arrivals(history), history["run"].tolist(), strict=True):
            self._process_arrival(job, run)
        if self._is_training and self._new_example_count and len(self.examples) >= MIN_TRAINING_EXAMPLES:
            self._train_network()
        self._is_searching = self._is_training = self.online
        self.outcomes.clear()
        self._unpublished_patterns = [pattern for patterns in self._active_patterns.values() for pattern in patterns]

    def observe(self, job: Arrival) -> Iterable[Forecast]:
        """Process the arrival of `job`, and return a forecast for each pattern that has a new candidate."""
        advanced_patterns = self._process_arrival(job, math.nan)
        pending, self._unpublished_patterns = dict.fromkeys([*self._unpublished_patterns, *advanced_patterns]), []
        patterns = [pattern for pattern in pending if not pattern.is_expired]
        self._set_probabilities([pattern for pattern in patterns if pattern.probability is None])
        return [
            Forecast(
                *pattern.window,
                pattern.prototype.request,
                pattern.prototype.cpus,
                pattern.prototype.user,
                pattern.probability,
                pattern.prototype.priority,
            )
            for pattern in patterns
            if pattern.probability is not None
        ]

    def _process_arrival(self, job: Arrival, run: float) -> list[Pattern]:
        """Process the arrival of `job`, and return the patterns that have a new candidate."""
        advanced_patterns = []
        while self._deadlines and self._deadlines[0][0] < job.submit:
            _, _, position, pattern = heapq.heappop(self._deadlines)
            if pattern.position == position:
                self._resolve_candidate(pattern, None)
                advanced_patterns.append(pattern)
        run = (
            run
            if run > 0
            else max(1, job.request * self._request_accuracies.get(job.user, self._request_accuracies[None]))
        )
        observed_job = ObservedJob(job, run, self._sample[0].origin if self._sample else job.submit)
        self._sample.append(observed_job)
        self._job_count += 1
        matching_patterns = [pattern for pattern in self._active_patterns[job.user] if pattern.matches_job(job)]
        if matching_patterns:
            advanced_patterns.append(
                min(matching_patterns, key=lambda pattern: pattern.prototype.cpus * pattern.prototype.request)
            )
            self._resolve_candidate(advanced_patterns[-1], job.submit)
        elif self._is_searching:
            advanced_patterns += self._search_patterns(observed_job)
        if self._is_training and self._new_example_count >= max(MIN_TRAINING_EXAMPLES, len(self.examples) // 4):
            self._train_network()
        advanced_patterns = [pattern for pattern in dict.fromkeys(advanced_patterns) if not pattern.is_expired]
        self._set_probabilities(advanced_patterns)
        return advanced_patterns

    def _set_probabilities(self, patterns: list[Pattern]) -> None:
        if patterns and self.is_trained:
            probabilities = self.network.predict_probabilities([pattern.features for pattern in patterns])
            for pattern, probability in zip(patterns, probabilities, strict=True):
                pattern.probability = probability

    def _resolve_candidate(self, pattern: Pattern, submit: int | None) -> None:
        if pattern.probability is not None:
            self.outcomes.append(
                Outcome(
                    pattern.due,
                    pattern.features,
                    pattern.probability,
                    submit is not None,
                    not pattern.consecutive_miss_count,
                )
            )
        self._record_example(pattern, submit)
        if pattern.is_expired:
            self._active_patterns[pattern.prototype.user].remove(pattern)
        else:
            self._push_deadline(pattern)

    def _record_example(self, pattern: Pattern, submit: int | None) -> None:
        self.examples.append((pattern.features, submit is not None))
        self._new_example_count += 1
        pattern.advance_candidate(submit)

    def _push_deadline(self, pattern: Pattern) -> None:
        heapq.heappush(self._deadlines, (pattern.window[1], next(self._tie_breakers), pattern.position, pattern))

    def _search_patterns(self, observed_job: ObservedJob) -> list[Pattern]:
        """Add `observed_job` to its user's unmatched jobs, and search them for patterns if a quarter are new."""
        user = observed_job.job.user
        unmatched = self._unmatched_jobs[user] = self._unmatched_jobs[user][1 - MAX_UNMATCHED_JOBS :]
        unmatched.append(observed_job)
        self._unsearched_counts[user] += 1
        if (
            len(unmatched) < MIN_PATTERN_LENGTH
            or 4 * self._unsearched_counts[user] < len(unmatched)
            or self._job_count < MIN_JOBS
        ):
            return []
        self._unsearched_counts[user] = 0
        if self._job_count >= self._next_whitening_job_count:
            self._whitening_matrices = compute_whitening_matrices(list(self._sample))
            self._next_whitening_job_count = self._job_count + len(self._sample)
        new_patterns, matched_indices = [], set()
        for pattern, members in find_patterns(unmatched, self._whitening_matrices, self.tolerance):
            matched_indices.update(members)
            _advance_pattern(pattern, [unmatched[member].job.submit for member in members[1:]], observed_job.job.submit)
            self.all_patterns.append(pattern)
            if not pattern.is_expired:
                self._active_patterns[user].append(pattern)
                self._push_deadline(pattern)
                new_patterns.append(pattern)
        self._unmatched_jobs[user] = [job for index, job in enumerate(unmatched) if index not in matched_indices]
        return new_patterns

    def make_training_set(self) -> tuple[torch.Tensor, torch.Tensor]:
        features, appeared = zip(*self.examples, strict=True)
        return encode_features(features), torch.tensor(appeared, dtype=torch.float32)

    def _train_network(self) -> None:
        steps = RETRAINING_STEPS if self.is_trained else INITIAL_TRAINING_STEPS
        self.network.fit(*self.make_training_set(), self.penalty, steps, self._on_step)
        self.is_trained, self._new_example_count = True, 0


def _advance_pattern(pattern: Pattern, submits: list[int], now: int) -> None:
    """Advance a new `pattern` through the submit times of its other members, and then to `now`.

    The members are not training examples: they were selected for matching the pattern, so all would be positive.
    """
    for submit in submits:
        offset = submit - pattern.submits[0]
        if pattern.is_periodic:
            pattern.position += max(0, round((offset - pattern.due_offset) / pattern.period))
        period = pattern.period
        pattern.advance_candidate(submit)
        pattern.period, pattern.due_offset = period, offset + period
    while pattern.window[1] < now and not pattern.is_expired:
        pattern.advance_candidate(None)


def _compute_request_accuracies(history: pd.DataFrame) -> dict[Any, float]:
    """Return the median of run time / request per user, and overall under None, to estimate unknown run times."""
    accuracy = (history["run"] / history["request"]).dropna()
    overall = float(accuracy.median()) if len(accuracy) else 1.0
    return {None: overall, **accuracy.groupby(history["user"]).median().to_dict()}

"""Fingerprints of training jobs, which detect an overlap between training data and evaluation data.

A fingerprint holds truncated hashes of shingles (sequences of consecutive jobs). Each block of jobs contributes one
shingle of exact run times, which matches on any clock, and one of submit times and approximate run times, which also
matches bursts of identical jobs and run times that were truncated at their requests.
`overlaps_fingerprint` hashes every shingle of the other workload, so a slice is detected at any offset. Job ids,
users and requests are not hashed, since they differ between exports and between loading rules.

Saved agents store these hashes. A change to a token or to the hash function needs a new `_PREFIX`.
"""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.errors import InputError
from queuegym.mapping.instance import Instance
from queuegym.units import DAY, HOUR, MINUTE
from queuegym.workloads.workload import Workload

type Hashes = NDArray[np.uint64]
type Floats = NDArray[np.float64]

_PREFIX = "v2:"
_HASH_BYTES = 6
_SHINGLE_LENGTHS = (4, 8, 16, 32, 64)
_MIN_BITS = 44  # estimated information of a stored shingle; with less, unrelated jobs could match it
_MAX_JOB_BITS = 12
_LOOKBACK = 8  # a run time is informative only if it differs from those of this many preceding jobs
_MIN_BLOCK_SIZE, _MAX_BLOCK_SIZE, _TARGET_BLOCK_COUNT = 8, 56, 256
_MIN_TIMED_JOB_BITS = 1.5  # so that the submit times alone identify 32 identical jobs
_TIME_RESOLUTION = 64  # seconds; much larger than the rounding error of `scale_load`
_V1_HASH_COUNT = 64  # version 1 stored the smallest hashes of each log
_V1_LIMITS = np.array([15 * MINUTE, HOUR, 4 * HOUR, 12 * HOUR])  # longer limits are multiples of a day
_CORRUPT_MESSAGE = "The agent's fingerprint is corrupt ({error}). Copy or train the agent again."


def compute_fingerprint(workload: Workload | Instance) -> list[str]:
    """Return the fingerprint of all jobs or tasks in `workload`. Fingerprints are merged by list concatenation."""
    tokens = _compute_tokens(workload)
    block_size = int(np.clip(len(tokens) // _TARGET_BLOCK_COUNT, _MIN_BLOCK_SIZE, _MAX_BLOCK_SIZE))
    bits = _estimate_frequency_bits(tokens)
    if isinstance(workload, Instance):
        hashes, _ = _select_shingles(tokens, bits, np.zeros(len(tokens)), block_size)
    else:
        risks = _estimate_change_risks(workload)
        bits = np.minimum(bits, _estimate_run_time_bits(workload))
        hashes, is_covered = _select_shingles(tokens, bits, risks, block_size)
        timed_bits = _estimate_timed_bits(workload, is_covered.repeat(block_size)[: len(tokens)])
        timed_hashes, _ = _select_shingles(_compute_timed_tokens(workload), timed_bits, risks, block_size)
        hashes = np.concatenate([hashes, timed_hashes])
    packed = np.unique(_truncate_hashes(hashes)).astype("<u8").view(np.uint8).reshape(-1, 8)[:, :_HASH_BYTES]
    return [_PREFIX + base64.b64encode(packed.tobytes()).decode()]


def overlaps_fingerprint(workload: Workload | Instance, fingerprint: Sequence[str]) -> bool:
    """Return whether `workload` contains jobs or tasks from which `fingerprint` was computed, in either version."""
    v1_entries = [entry for entry in fingerprint if not entry.startswith(_PREFIX)]
    if v1_entries and _overlaps_v1_entries(workload, v1_entries):
        return True
    stored = [_decode_hashes(entry) for entry in fingerprint if entry.startswith(_PREFIX)]
    if not stored:
        return False
    stored_hashes = np.concatenate(stored)
    return any(pd.Index(_truncate_hashes(hashes)).isin(stored_hashes).any() for hashes in _hash_all_shingles(workload))


def matches_v1_fingerprint(parts: Sequence[object], fingerprint: Sequence[str]) -> bool:
    """Return whether version 1 computed `fingerprint` from the union of the workloads in `parts`.

    For mapping instances, whose sample depends on a length that `parts` need not reveal, an overlap is sufficient.
    """
    if not fingerprint:  # generated jobs
        return True
    if not (workloads := [part for part in parts if isinstance(part, Workload)]):
        return any(_overlaps_v1_entries(part, fingerprint) for part in parts if isinstance(part, Instance))
    hashes = np.unique(np.concatenate([_compute_v1_hashes(workload) for workload in workloads]))
    stored = _decode_v1_entries(fingerprint)
    return bool(np.isin(stored, hashes).all() and np.isin(hashes[:_V1_HASH_COUNT], stored).all())


def _mix_columns(*columns: NDArray[Any]) -> Hashes:
    """Hash each row of the 64-bit integer `columns`. This is also the hash function of version 1."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = (hashes ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _get_columns(workload: Workload, *names: str) -> list[NDArray[np.int64]]:
    return [workload.jobs[name].to_numpy(np.int64) for name in names]


def _compute_logged_requests(workload: Workload) -> NDArray[np.int64]:
    """Return the requests divided by the factor that loading applies to unenforced limits."""
    request, is_substituted = _get_columns(workload, "request", "request_guessed")
    factors = np.full(len(workload), workload.summary.work_cut.request_factor)
    if site_summaries := workload.summary.site_summaries:
        site_factors = np.array([summary.work_cut.request_factor for summary in site_summaries.values()])
        factors = site_factors[workload.jobs["home"].to_numpy().clip(max=len(site_factors) - 1)]
    return np.where(is_substituted, request, request // factors).clip(min=1)


def _compute_tokens(workload: Workload | Instance) -> Hashes:
    """Hash each job's CPU count and run time, or each task's expected times, in arrival order."""
    if isinstance(workload, Workload):
        return _mix_columns(*_get_columns(workload, "cpus", "run"))
    # In single precision, so that a file written with fewer digits has mostly the same tokens.
    return _mix_columns(*workload.etc.astype(np.float32).view(np.uint32).T.astype(np.uint64))[workload.arrival_order]


def _compute_time_buckets(workload: Workload) -> NDArray[np.int64]:
    """Return each job's Unix submit time before load scaling, in units of `_TIME_RESOLUTION`."""
    (submit,) = _get_columns(workload, "submit")
    origin = int((workload.history if len(workload.history) else workload.jobs)["submit"].iloc[0])
    offsets = np.rint((submit - origin) * workload.load_factor).astype(np.int64)
    return (workload.unix_start + origin + offsets) // _TIME_RESOLUTION


def _compute_timed_tokens(workload: Workload, time_buckets: NDArray[np.int64] | None = None) -> Hashes:
    """Hash each job's time bucket, CPU count and run time, the last to within 19%."""
    cpus, run = _get_columns(workload, "cpus", "run")
    run_buckets = np.rint(4 * np.log2(run.clip(min=1))).astype(np.int64)
    return _mix_columns(_compute_time_buckets(workload) if time_buckets is None else time_buckets, cpus, run_buckets)


def _hash_shingles(tokens: Hashes) -> Iterator[tuple[int, Hashes]]:
    """For each of `_SHINGLE_LENGTHS` that fits, yield it and the hash of the shingle that starts at each index."""
    length, hashes = 1, tokens
    while 2 * length <= min(len(tokens), _SHINGLE_LENGTHS[-1]):
        length, hashes = 2 * length, _mix_columns(hashes[:-length], hashes[length:])
        if length in _SHINGLE_LENGTHS:
            yield length, hashes


def _hash_all_shingles(workload: Workload | Instance) -> Iterator[Hashes]:
    yield from (hashes for _, hashes in _hash_shingles(_compute_tokens(workload)))
    if isinstance(workload, Workload):
        yield from (hashes for _, hashes in _hash_shingles(_compute_timed_tokens(workload)))


def _estimate_frequency_bits(tokens: Hashes) -> Floats:
    """Return each token's self-information under the empirical distribution, or `_MAX_JOB_BITS` if it is unique."""
    codes, _ = pd.factorize(tokens)
    counts = np.bincount(codes)[codes]
    return np.where(counts == 1, _MAX_JOB_BITS, np.log2(len(tokens) / counts).clip(max=_MAX_JOB_BITS))


def _estimate_run_time_bits(workload: Workload) -> Floats:
    """Return log2(1 + d) for each job, where d is the distance to the nearest of the last `_LOOKBACK` run times."""
    (run,) = _get_columns(workload, "run")
    distances = run.copy()
    for lag in range(1, _LOOKBACK + 1):
        np.minimum(distances[lag:], np.abs(run[lag:] - run[:-lag]), out=distances[lag:])
    return np.log2(1.0 + distances)


def _estimate_timed_bits(workload: Workload, is_covered: NDArray[np.bool_]) -> Floats:
    """Return the information in each timed token. `is_covered` marks the jobs whose block already has a shingle."""
    buckets = _compute_time_buckets(workload)
    bits = _estimate_frequency_bits(_compute_timed_tokens(workload, np.diff(buckets, prepend=buckets[0])))
    bits = np.where(is_covered, bits, bits.clip(min=_MIN_TIMED_JOB_BITS))
    # A burst in the last time bucket may continue in the test split, where it would have the same hashes.
    return np.where(buckets < buckets[-1], bits, 0)


def _estimate_change_risks(workload: Workload) -> Floats:
    """Score the risk that other loading options truncate or drop each job: 1 if it used its request or all CPUs."""
    cpus, run = _get_columns(workload, "cpus", "run")
    return np.maximum(run / _compute_logged_requests(workload), cpus / workload.cpus)


def _select_shingles(tokens: Hashes, bits: Floats, risks: Floats, block_size: int) -> tuple[Hashes, NDArray[np.bool_]]:
    """In each block, select the shingle with the lowest risk among the shortest that have `_MIN_BITS`.

    Return the selected hashes, and whether each block has one.
    """
    block_count = -(-len(tokens) // block_size)
    selected, block_risks = np.zeros(block_count, np.uint64), np.full(block_count, np.inf)
    cumulative_bits = np.r_[0, bits.cumsum()]
    for length, hashes in _hash_shingles(tokens):
        if (block_risks < 1).all():
            break
        is_informative = cumulative_bits[length:] - cumulative_bits[:-length] >= _MIN_BITS
        shingle_risks = pd.Series(risks).rolling(length).max().to_numpy()[length - 1 :]
        padded = np.full(block_count * block_size, np.inf)
        padded[: len(hashes)] = np.where(is_informative, shingle_risks, np.inf)
        indices = padded.reshape(block_count, block_size).argmin(axis=1) + block_size * np.arange(block_count)
        is_better = (padded[indices] < block_risks) & (block_risks >= 1)
        selected[is_better], block_risks[is_better] = hashes[indices[is_better]], padded[indices[is_better]]
    is_covered = np.isfinite(block_risks)
    return selected[is_covered], is_covered


def _truncate_hashes(hashes: Hashes) -> Hashes:
    return hashes >> np.uint64(64 - 8 * _HASH_BYTES)


def _decode_hashes(entry: str) -> Hashes:
    try:
        packed = np.frombuffer(base64.b64decode(entry.removeprefix(_PREFIX), validate=True), np.uint8)
        return np.pad(packed.reshape(-1, _HASH_BYTES), ((0, 0), (0, 8 - _HASH_BYTES))).view("<u8").ravel()
    except ValueError as error:
        raise InputError(_CORRUPT_MESSAGE.format(error=error)) from None


def _compute_v1_hashes(workload: Workload) -> Hashes:
    """Hash each job as fingerprint version 1 does.

    Version 1 hashes run times truncated at the logged request, and missing requests rounded up from the run time. Both
    are reconstructed here. `_V1_LIMITS` is part of that format, and must not follow changes to the loader.
    """
    job_id, run, cpus, user, is_substituted = _get_columns(workload, "job_id", "run", "cpus", "user", "request_guessed")
    limits = _V1_LIMITS[np.searchsorted(_V1_LIMITS, run).clip(max=len(_V1_LIMITS) - 1)]
    rounded = np.where(run <= _V1_LIMITS[-1], limits, -(-run // DAY) * DAY)
    request = np.where(is_substituted, rounded, _compute_logged_requests(workload))
    return _mix_columns(job_id, np.minimum(run, request), request, cpus, user)


def _overlaps_v1_entries(workload: Workload | Instance, entries: Sequence[str]) -> bool:
    if isinstance(workload, Instance):
        return not set(entries).isdisjoint(hashlib.sha256(row.tobytes()).hexdigest()[:12] for row in workload.etc)
    return bool(np.isin(_decode_v1_entries(entries), _compute_v1_hashes(workload)).any())


def _decode_v1_entries(entries: Sequence[str]) -> Hashes:
    try:
        return np.array([int(entry, 16) for entry in entries], np.uint64)
    except (ValueError, OverflowError) as error:
        raise InputError(_CORRUPT_MESSAGE.format(error=error)) from None

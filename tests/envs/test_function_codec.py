"""Storing objectives and features as data."""

import json
import math
import pickle
import random
from functools import partial
from math import log2

import numpy as np
import pytest

from queuegym.batch.user_functions import FinishedJob, WaitingJob
from queuegym.envs.function_codec import decode_functions, encode_functions
from queuegym.errors import InputError

SCALE = np.float64(64)
WEIGHTS = {1.0: 2.0}


def round_trip_options(**options):
    return decode_functions(json.loads(json.dumps(encode_functions(options), allow_nan=False)))


def clip_value(value, high=1.0):
    return min(max(value, 0), high)


def score_branches(job):
    size = job.cpus / SCALE
    if job.user in (1, 3) and not job.wait > 50:
        size *= -2
    elif 10 < job.request <= 60 or job.priority:
        return math.inf
    return clip_value(-size) + size**3


def make_closure(limit):
    return lambda job: float(job.wait > limit)


def score_with_handler(job):
    try:
        return 1 / job.wait
    except ZeroDivisionError:
        return 0.0


@pytest.mark.parametrize(
    "function",
    [
        score_branches,
        make_closure(40),
        partial(lambda job, scale: job.cpus // scale % 2, scale=3),
        lambda job: log2(1 + job.wait) + np.minimum(job.cpus, SCALE) * math.pi - 2 ** -abs(job.user),
        lambda job: (job.cpus > 20) & (job.user != 2),
        lambda job: 0.5,
    ],
)
def test_arithmetic_feature_is_restored_with_equal_values(function):
    (restored,) = round_trip_options(job_features=[function])["job_features"]
    for fields in np.random.default_rng(0).integers(0, [99, 99, 99, 2, 5, 99, 99, 99, 2], (300, 9)).astype(float):
        job = WaitingJob(*fields.tolist())
        assert restored(job) == function(job)
    assert pickle.loads(pickle.dumps(restored))(job) == function(job)
    assert encode_functions({"job_features": [restored]}) == encode_functions({"job_features": [function]})


@pytest.mark.parametrize(
    "function",
    [
        lambda job: random.random(),
        lambda job: WEIGHTS.get(job.user, 1.0),
        lambda job: f"{job.user}" == "1.0",
        lambda job: isinstance(job.cpus, float),
        lambda job: round(job.wait, 2),
        score_with_handler,
    ],
)
def test_other_function_is_stored_by_name(function):
    options = round_trip_options(job_features=[function], objective=function, window=4)
    assert options.keys() == {"job_features", "window"}
    with pytest.raises(InputError, match=r"stored by name only\. Pass job_features"):
        options["job_features"][0](None)


def test_objective_is_restored_and_named_objectives_are_unchanged():
    objective = round_trip_options(objective=lambda job: job.wait / job.run)["objective"]
    assert objective(FinishedJob(0, 0, 0, 0, 0, wait=6, run=3)) == 2
    for named_objective in ("mean_wait", {"mean_wait": 1.0, "cost": 2.0}):
        assert round_trip_options(objective=named_objective) == {"objective": named_objective}


@pytest.mark.parametrize(
    "expression", ["job.run", "job.__class__", "print(1)", "np.load(1)", "'text'", "[1]", "min(*job)", "1 << 9", "1 +"]
)
def test_expression_outside_the_whitelist_is_rejected(expression):
    with pytest.raises(InputError, match="The stored expression of mine is invalid"):
        decode_functions({"job_features": [{"function": "mine", "expression": expression}]})


@pytest.mark.parametrize("stored", ["name", [1], [{"function": "a b"}], [{"function": "mine", "expression": 1}]])
def test_malformed_features_are_rejected(stored):
    with pytest.raises(InputError, match="stored"):
        decode_functions({"job_features": stored})


def test_stored_power_is_computed_in_floating_point():
    (feature,) = decode_functions({"job_features": [{"function": "mine", "expression": "9 ** 999"}]})["job_features"]
    with pytest.raises(OverflowError):
        feature(None)

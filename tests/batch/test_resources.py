"""The resource model's functions, and the rule that no other module accesses its representation."""

import ast
from pathlib import Path

import numpy as np
import pytest

import queuegym
from queuegym.batch import resources
from queuegym.batch.actions import RESERVE, START, Action, apply_action, cancel_reservation
from queuegym.batch.episode_sampler import EpisodeSampler
from queuegym.batch.events import advance_time
from queuegym.batch.scenario import Scenario
from queuegym.jit.interpreted import run_interpreted

from helpers import make_workload

PACKAGE_DIRECTORY = Path(queuegym.__file__).parent
RESOURCE_MODULES = {"batch/profile.py", "batch/resources.py", "batch/state.py"}
PRIVATE_FIELDS = {"free", "profile", "step_count", "bottleneck_time", "bottleneck_free_cpus"}
UNRELATED_PACKAGES = {"mapping", "preemptive", "workloads"}  # these use the same names for unrelated fields


def find_private_accesses(source):
    """Return the private fields that `source` accesses, and "import" if it imports the profile module."""
    accesses = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=name)) if name in PRIVATE_FIELDS:
                accesses.add(name)
            case ast.ImportFrom(module="queuegym.batch.profile"):
                accesses.add("import")
    return accesses


def test_only_the_resource_modules_access_free_counts_and_profiles():
    paths = [path.relative_to(PACKAGE_DIRECTORY) for path in PACKAGE_DIRECTORY.rglob("*.py", recurse_symlinks=True)]
    accesses = {
        path.as_posix(): find_private_accesses((PACKAGE_DIRECTORY / path).read_text(encoding="utf-8"))
        for path in paths
        if UNRELATED_PACKAGES.isdisjoint(path.parts)
    }
    assert {module for module, names in accesses.items() if names} == RESOURCE_MODULES
    assert accesses["batch/resources.py"] >= {"free", "profile", "step_count", "import"}


@pytest.fixture
def cluster():
    """Return 4 CPUs at time 0: job 0 uses 3 in [0, 100), job 1 has reserved 4 in [100, 150), and jobs 2-4 wait."""
    workload = make_workload(4, (0, 100, 100, 3), (0, 50, 50, 4), (0, 100, 100, 1), (0, 101, 101, 1), (0, 10, 10, 2))
    sampler = EpisodeSampler([Scenario(workload)], len(workload))
    cluster, hidden_state = sampler.allocate_episode()
    sampler.start_episode(cluster, hidden_state, np.random.default_rng(0))
    run_interpreted(advance_time, cluster, hidden_state)
    run_interpreted(apply_action, cluster, Action(START, 0, 0, 0))
    run_interpreted(apply_action, cluster, Action(RESERVE, 1, 0, 100))
    return cluster


def test_free_cpus_reflect_running_jobs_and_reservations(cluster):
    free_cpus = [run_interpreted(resources.get_free_cpus_at, cluster, 0, time) for time in (0, 99, 100, 149, 150)]
    assert free_cpus == [1, 1, 0, 0, 4]
    assert run_interpreted(resources.get_time_to_next_change, cluster, 0) == 100


@pytest.mark.parametrize(
    ("job", "has_free_resources", "can_allocate", "earliest_start"),
    [(1, False, False, 100), (2, True, True, 0), (3, True, False, 150), (4, False, False, 150)],
)
def test_searches_respect_other_jobs_allocations(cluster, job, has_free_resources, can_allocate, earliest_start):
    assert run_interpreted(resources.has_free_resources, cluster, job, 0) == has_free_resources
    assert run_interpreted(resources.can_allocate, cluster, job, 0) == can_allocate
    assert run_interpreted(resources.find_earliest_start, cluster, job, 0) == earliest_start


def test_release_invalidates_a_cached_allocation_failure(cluster):
    assert not run_interpreted(resources.can_allocate, cluster, 3, 0)
    run_interpreted(cancel_reservation, cluster, 1)
    assert run_interpreted(resources.can_allocate, cluster, 3, 0)

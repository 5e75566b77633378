"""The benchmark modules import, and the plain-Python baseline computes the same schedules as `simulate`."""

import runpy

import pytest

from helpers import make_random_workload, simulate_start_times
from manual import ROOT

BENCHMARK_DIRECTORY = ROOT / "benchmarks"


@pytest.mark.parametrize("path", sorted(BENCHMARK_DIRECTORY.glob("*.py")), ids=lambda path: path.stem)
def test_benchmark_imports_and_has_docstring(monkeypatch, path):
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)
    assert runpy.run_path(str(path))["__doc__"]


@pytest.mark.parametrize("agent", ["easy", "conservative"])
def test_python_baseline_matches_simulate(agent):
    baseline = runpy.run_path(str(BENCHMARK_DIRECTORY / "python_baseline.py"))
    for seed in range(20):
        workload = make_random_workload(seed)
        start_times = baseline["SIMULATORS"][agent](workload.cpus, baseline["convert_jobs"](workload))
        assert start_times == simulate_start_times(workload, agent)

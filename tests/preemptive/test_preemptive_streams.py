"""Generated task streams."""

import pytest

import queuegym


def test_independent_stream_has_same_distribution_and_different_tasks():
    stream = queuegym.generate_tasks(20_000, cpus=16, limit_factor=3).scale_load(2)
    independent_stream = stream.generate_independent_stream(1, 20_000)
    assert independent_stream.offered_load == pytest.approx(3, rel=0.04)
    assert (independent_stream.jobs["limit"] / independent_stream.jobs["request"]).mean() == pytest.approx(3, rel=0.02)
    assert (independent_stream.jobs["request"] == stream.jobs["request"]).mean() < 0.01


def test_generator_is_deterministic_and_matches_requested_load():
    stream = queuegym.generate_tasks(20_000, cpus=32, load=2, seed=3)
    assert stream.offered_load == pytest.approx(2, rel=0.03)
    assert stream.jobs["cpus"].agg(["min", "max"]).tolist() == [1, 32]
    assert stream.jobs.equals(queuegym.generate_tasks(20_000, cpus=32, load=2, seed=3).jobs)
    assert not stream.jobs.equals(queuegym.generate_tasks(20_000, cpus=32, load=2, seed=4).jobs)

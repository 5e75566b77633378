"""DAP's time-series analysis, patterns, network and reservations, and forecast jobs in the environment."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

import queuegym
from queuegym import Forecast, InputError
from queuegym.baselines.dap.bursts import BurstForecaster
from queuegym.baselines.dap.forecast_evaluation import ForecastEvaluation, compute_classification_scores
from queuegym.baselines.dap.forecaster import DapForecaster
from queuegym.baselines.dap.linkage import cluster_upgma, compute_whitening_matrix
from queuegym.baselines.dap.network import INPUT_SIZE, AppearanceNetwork
from queuegym.baselines.dap.patterns import Pattern
from queuegym.baselines.dap.series import estimate_hurst_exponent, forecast_arima, forecast_gmdh, forecast_ssa
from queuegym.baselines.dap.synthetic_patterns import compute_pattern_recall, generate_pattern_workload
from queuegym.workloads.forecasts import Arrival, record_forecasts

from helpers import (
    make_evaluation_env,
    make_random_workload,
    make_workload,
    record_episode,
    simulate_start_times,
)

WORKLOAD = generate_pattern_workload(60, 1800)[0]


@pytest.mark.parametrize(
    ("architecture", "hidden_sizes"), [("a", [10]), ("b", [10] * 5), ("c", [25]), ("d", [10] * 10)]
)
def test_layer_sizes_match_table_1(architecture, hidden_sizes):
    assert [len(bias) for bias in AppearanceNetwork(architecture).biases] == [*hidden_sizes, 1]


def test_objective_and_gradient_match_equation_4():
    rng, network, penalty = np.random.default_rng(0), AppearanceNetwork().double(), 0.7
    for bias in network.biases:
        bias.data = torch.tensor(rng.normal(size=len(bias)))
    inputs, labels = rng.normal(size=(20, INPUT_SIZE)), rng.integers(0, 2, 20).astype(float)
    weights, biases = ([value.detach().numpy() for value in group] for group in (network.weights, network.biases))
    layers = [inputs]
    for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
        layers.append(np.tanh(layers[-1] @ weight.T + bias))
    probabilities = 1 / (1 + np.exp(-(layers[-1] @ weights[-1].T + biases[-1])[:, 0]))
    cross_entropy = -np.mean(labels * np.log(probabilities) + (1 - labels) * np.log(1 - probabilities))
    expected = cross_entropy + penalty / 40 * sum((weight**2).sum() for weight in weights)

    objective = network.compute_objective(torch.tensor(inputs), torch.tensor(labels), penalty)
    objective.backward()
    assert objective.item() == pytest.approx(expected)
    delta = (probabilities - labels)[:, None] / 20
    for index in reversed(range(len(weights))):
        gradient = delta.T @ layers[index] + penalty / 20 * weights[index]
        np.testing.assert_allclose(network.weights[index].grad, gradient, atol=1e-12)
        np.testing.assert_allclose(network.biases[index].grad, delta.sum(axis=0), atol=1e-12)
        delta = delta @ weights[index] * (1 - layers[index] ** 2)


@pytest.mark.parametrize("seed", range(5))
def test_linkage_without_stopping_rule_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 4))
    distances = pdist(points, "mahalanobis", VI=np.linalg.inv(np.cov(points.T, bias=True)))
    clusters, heights = cluster_upgma(points @ compute_whitening_matrix(points), np.inf)
    assert len(set(clusters)) == 1
    np.testing.assert_allclose(heights, linkage(distances, "average")[:, 2])


def test_stopping_rule_does_not_merge_distant_clusters():
    clusters, heights = cluster_upgma(np.array([[0], [1], [2.4], [10], [11]], float), min_height=1)
    assert pd.factorize(clusters)[0].tolist() == [0, 0, 0, 1, 1]
    assert heights == pytest.approx([1, 1, 1.9])


@pytest.mark.parametrize("exponent", [0.3, 0.5, 0.7, 0.85])
def test_hurst_estimate_matches_fractional_gaussian_noise(exponent):
    lags = np.r_[0 : 2**14 + 1, 2**14 - 1 : 0 : -1].astype(float)
    covariance = (abs(lags + 1) ** (2 * exponent) - 2 * lags ** (2 * exponent) + abs(lags - 1) ** (2 * exponent)) / 2
    white_noise = np.random.default_rng(0).normal(size=(5, len(lags)))
    noise = np.fft.ifft(np.fft.fft(white_noise) * np.sqrt(np.fft.fft(covariance).real.clip(0))).real[:, : 2**14]
    assert np.mean([estimate_hurst_exponent(series) for series in noise]) == pytest.approx(exponent, abs=0.05)


@pytest.mark.parametrize("method", [forecast_arima, forecast_gmdh, forecast_ssa])
def test_series_forecast_fits_a_sine_and_uses_only_earlier_points(method):
    series = 5 + np.sin(np.arange(900) * 2 * np.pi / 24) + np.random.default_rng(0).normal(0, 0.02, 900)
    forecast = method(series, 700)
    assert np.abs(forecast - series[700:]).mean() < 0.08  # repeating the last value gives 0.17
    np.testing.assert_allclose(method(np.r_[series[:800], np.zeros(100)], 700)[:101], forecast[:101])


def test_classification_scores_match_known_values():
    scores = compute_classification_scores([1, 1, 1, 1, 0, 0], [1, 0, 0, 0, 1, 0])
    assert scores == pytest.approx({"precision": 1 / 4, "recall": 1 / 2, "f1": 1 / 3})


def test_pattern_expires_when_false_predictions_exceed_a_fifth_of_its_length():
    pattern = Pattern(Arrival(0, 60, 1, 0, 0, 0), 1, 60, 30, 100, 10, True, list(range(0, 1000, 100)), 1000)
    for probability, expected in ((0.9, False), (0.1, False), (0.9, False), (0.9, True)):
        pattern.probability = probability
        pattern.advance_candidate(None)
        assert pattern.is_expired == expected


def test_synthetic_patterns_are_detected_and_forecast():
    workload, ground_truth = generate_pattern_workload()
    evaluation = ForecastEvaluation.from_workload(workload.split("test"))
    f1 = evaluation.compute_scores()["f1"]
    assert compute_pattern_recall(ground_truth, evaluation.make_pattern_table()) >= 0.9
    assert f1["always yes"] < 0.8
    assert f1["dap"] >= 0.92


def test_online_learning_finds_patterns_that_begin_during_the_replay():
    test_workload = WORKLOAD.split("test")
    for online in (True, False):
        first_jobs = ForecastEvaluation.from_workload(test_workload, online=online).make_pattern_table()["first"]
        assert (first_jobs > test_workload.jobs["submit"].iloc[0]).any() == online


@pytest.mark.parametrize(("agent", "forecaster"), [("dap", DapForecaster), ("dap-selective", BurstForecaster)])
def test_forecasts_and_decisions_do_not_depend_on_future_jobs(agent, forecaster):
    cutoff_time, jobs = WORKLOAD.jobs["submit"].iloc[-300], WORKLOAD.jobs.copy()
    result = queuegym.simulate(WORKLOAD, agent)
    jobs.loc[jobs["submit"] >= cutoff_time, ["cpus", "user"]] = 3
    jobs.loc[result.jobs["start"] >= cutoff_time, "run"] = 1
    modified_workload = replace(WORKLOAD, jobs=jobs)
    all_events = [record_forecasts(forecaster(), workload) for workload in (WORKLOAD, modified_workload)]
    early_events = [events[events["issued"] < cutoff_time] for events in all_events]
    assert len(early_events[0]) > 100
    np.testing.assert_equal(*early_events)
    np.testing.assert_equal(
        *(
            np.minimum(start, cutoff_time)
            for start in (result.jobs["start"], simulate_start_times(modified_workload, agent))
        )
    )
    assert (
        result.jobs["start"].tolist()
        != simulate_start_times(WORKLOAD, "conservative")
        == simulate_start_times(WORKLOAD, f"{agent}:forecasts=no")
    )


def test_step_matches_replay_with_holds_and_reservations():
    test_workload = WORKLOAD.split("test").scale_load(1.3)
    env = make_evaluation_env(test_workload, window=4)
    steps = record_episode(env, queuegym.make_agent("dap:rule=bands", env))
    assert env.unwrapped.result().jobs["start"].tolist() == simulate_start_times(test_workload, "dap:rule=bands")
    assert {env.unwrapped.layout.describe(step.action)[0] for step in steps} == {"start", "hold", "reserve", "pass"}


class SingleJobForecaster:
    """At time 10, forecasts a job of user 1 between times 50 and 60."""

    def __init__(self, probability):
        self.probability = probability

    def begin(self, history):
        pass

    def observe(self, job):
        return [Forecast(50, 60, 10, 2, 1, self.probability)] if job.submit == 10 else []


@pytest.mark.parametrize(
    ("submit", "probability", "expected", "idle_cpu_seconds"),
    [
        (55, 0.9, [0, 10, 65, 55], 10),  # the job claims the reservation, and the long job starts after it
        (500, 0.9, [0, 10, 61, 500], 22),  # the reservation is released
        (55, 0.3, [0, 10, 20, 120], 0),  # the forecast is ignored
    ],
)
def test_forecast_reservation_gives_the_expected_schedule(submit, probability, expected, idle_cpu_seconds):
    workload = make_workload(2, (0, 5, 5, 1, 1), (10, 5, 5, 1, 1), (20, 100, 100, 1, 2), (submit, 10, 10, 2, 1))
    result = queuegym.simulate(workload, "dap", forecaster=SingleJobForecaster(probability))
    assert result.jobs["start"].tolist() == expected
    assert result.metrics["idle_for_forecasts"] == idle_cpu_seconds


@pytest.mark.parametrize("seed", range(10))
def test_random_actions_with_forecasts_give_a_valid_schedule(seed):
    workload = make_random_workload(seed)
    env = make_evaluation_env(workload, window=4, forecaster=BurstForecaster(20))
    steps = record_episode(env, queuegym.make_agent(f"random:seed={seed}", env))
    result = env.unwrapped.result()
    queuegym.validate_schedule(workload, result.jobs)
    assert -sum(step.reward for step in steps) == pytest.approx(result.metrics["bounded_slowdown"])
    jobs = env.unwrapped.layout.view(np.array([np.frombuffer(step.observation, "f4") for step in steps]))["jobs"]
    assert ((jobs["present"] > 0) & (jobs["present"] < 1)).any()
    assert simulate_start_times(workload, "easy", forecaster=BurstForecaster(20)) == simulate_start_times(
        workload, "easy"
    )


def test_invalid_forecaster_is_rejected():
    with pytest.raises(InputError, match="not a forecaster"):
        gym.make("queuegym/Cluster-v0", workload=WORKLOAD, forecaster=DapForecaster)
    with pytest.raises(InputError, match="probability from 0 to 1"):
        queuegym.simulate(make_workload(2, (0, 5, 5, 1), (10, 5, 5, 1)), "dap", forecaster=SingleJobForecaster(7))


def test_short_workload_falls_back_to_conservative_with_a_warning(caplog):
    workload = make_random_workload(0)
    assert simulate_start_times(workload, "dap") == simulate_start_times(workload, "conservative")
    assert "too few recurring jobs" in caplog.text
    with pytest.raises(InputError, match="too short to learn from"):
        ForecastEvaluation.from_workload(workload.split("test"))


@pytest.mark.parametrize("agent", ["dap", "dap-selective"])
def test_workload_with_constant_columns_and_no_users_gives_a_valid_schedule(agent, caplog):
    workload = queuegym.load_workload(
        pd.DataFrame({"submit": np.arange(600) * 3600, "run": 60, "request": 60, "cpus": 1}), 4
    )
    queuegym.validate_schedule(workload, queuegym.simulate(workload, agent).jobs)
    assert "has no user ids" in caplog.text

import numpy as np
import pandas as pd
import pytest

import queuegym
from queuegym.evaluation.bootstrap import estimate_paired_ratio
from queuegym.evaluation.comparison import compare_agents, parse_agent_names
from queuegym.evaluation.problems import get_problem_spec
from queuegym.experiments.dap_tables import CRITERIA, SHIFTED_LABELS, TABLE_3, TABLE_4, TABLE_5, TABLE_6

from helpers import make_random_workload, make_workload


def rank_rows(**rows):
    return queuegym.rank(pd.DataFrame.from_dict(rows, orient="index", columns=CRITERIA))


@pytest.mark.parametrize(("metrics", "published"), [(TABLE_3, TABLE_5), (TABLE_4, TABLE_6)])
def test_scores_match_the_published_eigenvectors(metrics, published):
    scores = queuegym.rank(metrics.drop("tabu").rename(SHIFTED_LABELS).loc[published.index])
    assert scores.to_dict() == pytest.approx(published.to_dict(), abs=0.001)


def test_scores_of_two_rows_match_manual_calculation():
    # a's advantage is 1.5 (slowdown) and b's is 0.5 (makespan), so the scores have the ratio 3:1.
    assert rank_rows(b=(1, 90, 9), a=(2, 90, 5)).to_dict() == pytest.approx({"a": 3 / 10**0.5, "b": 1 / 10**0.5})


def test_single_tied_and_dominated_rows():
    assert rank_rows(a=(1, 2, 3)).to_dict() == {"a": 1}
    assert rank_rows(a=(1, 2, 3), b=(1, 2, 3)).tolist() == pytest.approx([0.5**0.5] * 2)
    scores = rank_rows(worst=(9, 1, 9), second=(5, 5, 5), best=(1, 9, 1))
    assert list(scores.items()) == [("best", 1), ("second", 0), ("worst", 0)]
    assert rank_rows(b=(1, 90, 9), a=(2, 90, 5), dominated=(50, 1, 50))["a"] == pytest.approx(3 / 10**0.5)


def test_invalid_table_raises():
    with pytest.raises(queuegym.InputError, match="slowdown of b"):
        rank_rows(a=(1, 2, 3), b=(1, 2, np.nan))
    with pytest.raises(queuegym.InputError, match="lacks the column makespan"):
        queuegym.rank(TABLE_3.drop(columns="makespan"))


def test_interval_is_paired():
    baseline = np.random.default_rng(0).lognormal(0, 2, 1000)
    assert estimate_paired_ratio(baseline / 2, baseline) == pytest.approx((0.5, 0.5, 0.5))


def test_interval_covers_the_true_ratio_of_autocorrelated_series():
    rng, covered_count = np.random.default_rng(0), 0
    for _ in range(100):
        values, baseline = (np.repeat(rng.exponential(mean, 200), 10) for mean in (1, 2))
        _, low, high = estimate_paired_ratio(values, baseline)
        covered_count += low < 0.5 < high
    assert 85 <= covered_count < 100


def test_starvation_is_relative_to_easy_even_if_it_has_no_row():
    log = make_workload(
        1, (0, 600, 600, 1), (1, 660, 660, 1), *[(submit, 600, 600, 1) for submit in range(540, 6000, 600)]
    )
    metrics = compare_agents(get_problem_spec("cluster"), log, ["fcfs", "sjf"]).metrics
    assert {name: row["starves"] for name, row in metrics.items()} == {"fcfs": False, "sjf": True}
    assert metrics["fcfs"]["ratio"] == 1


def test_metrics_do_not_depend_on_the_worker_count():
    problem_spec, log = get_problem_spec("cluster"), make_random_workload(0, job_count=400, unit=60)
    names = parse_agent_names("all", problem_spec)
    assert len(names) > 25
    serial, parallel = (compare_agents(problem_spec, log, names, workers=workers).metrics for workers in (1, 4))
    assert serial == parallel

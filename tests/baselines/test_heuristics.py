"""The batch heuristics against worked examples, reference implementations and published results."""

import numpy as np
import pytest

import queuegym
from queuegym.rng import draw_integer, make_rng_state

import reference
from helpers import make_random_workload, make_workload, simulate_start_times

HOUR = 3600


def simulate_start_order(workload, agent):
    """Return the jobs after job 0, labelled a, b, c and so on, in start order."""
    return "".join("abcdefg"[job] for job in np.argsort(simulate_start_times(workload, agent)[1:], kind="stable"))


# Job 0 uses all 8 CPUs until 100. No two of the others fit together, so they start in priority order.
SEQUENTIAL_WORKLOAD = make_workload(
    8,
    (0, 100, 100, 8, 1),
    (1, 1, 40, 7, 1),  # a: deadline 81, area 280; same user as job 0
    (2, 1, 50, 5, 2),  # b: 102, 250
    (50, 1, 20, 8, 2),  # c: 90, 160; same user as b
    (90, 1, 30, 6, 3),  # d: 150, 180
)


@pytest.mark.parametrize(
    ("agent", "order"),
    [
        ("fcfs", "abcd"),
        ("lcfs", "dcba"),
        ("sjf", "cdab"),
        ("ljf", "badc"),
        ("smallest-first", "bdac"),
        ("edf", "acbd"),
        ("fairshare", "bdca"),
        ("easy-fairshare", "bdca"),
        ("easy-sjf", "cdab"),
        ("easy-saf", "cdba"),
        ("easy-saf:limit=97s", "abcd"),
        ("easy-saf:limit=99s", "cabd"),  # at 100 no job has waited longer than 99; at 101, a has
        ("easy-wfp3", "cabd"),  # (w/r)^3 n at 100: 106, 38, 125, 0.2
        ("easy-unicep", "acbd"),  # w / (log2(n + 1) r) at 100: 0.83, 0.76, 0.79, 0.12
    ],
)
def test_start_order_matches_worked_example(agent, order):
    assert simulate_start_order(SEQUENTIAL_WORKLOAD, agent) == order


@pytest.mark.parametrize(
    ("agent", "order"), [("easy-f1", "bdca"), ("easy-f2", "dbca"), ("easy-f3", "dcba"), ("easy-f4", "cdba")]
)
def test_fitted_score_order_matches_worked_example(agent, order):
    # Submitted together, so only request r and CPU count n matter:
    #       r     n   log10(r)n   sqrt(r)n    rn   r sqrt(n)
    # a  10000  100      400       10000     1e6   100000
    # b    400   51      133        1020   20400     2857
    # c    170  100      223        1304   17000     1700
    # d    250   60      144         949   15000     1936
    workload = make_workload(
        100, (0, 9, 9, 100), (1, 1, 10_000, 100), (1, 1, 400, 51), (1, 1, 170, 100), (1, 1, 250, 60)
    )
    assert simulate_start_order(workload, agent) == order


# Job 0 uses 3 of 4 CPUs until 100. Jobs 1 and 2 wait for it; job 3 is small and long.
BACKFILL_WORKLOAD = make_workload(4, (0, 100, 100, 3), (1, 50, 50, 2), (2, 50, 50, 4), (3, 300, 300, 1))
# Job 1 needs all CPUs at 100. Of the 1-CPU jobs, job 2 would delay it, and jobs 3 and 4 compete.
COMPETING_BACKFILL_WORKLOAD = make_workload(
    4, (0, 100, 100, 3), (1, 50, 50, 4), (2, 200, 200, 1), (2, 80, 80, 1), (2, 30, 30, 1)
)


@pytest.mark.parametrize(
    ("workload", "agent", "expected"),
    [
        (BACKFILL_WORKLOAD, "fcfs", [0, 100, 150, 200]),
        (BACKFILL_WORKLOAD, "easy", [0, 100, 303, 3]),  # only the head has a hold
        (BACKFILL_WORKLOAD, "conservative", [0, 100, 150, 200]),
        (COMPETING_BACKFILL_WORKLOAD, "first-fit", [0, 202, 2, 100, 100]),
        (COMPETING_BACKFILL_WORKLOAD, "easy", [0, 100, 150, 2, 150]),
        (COMPETING_BACKFILL_WORKLOAD, "easy-sjbf", [0, 100, 150, 150, 2]),
        (COMPETING_BACKFILL_WORKLOAD, "easy-sjf", [0, 100, 150, 150, 2]),
        (COMPETING_BACKFILL_WORKLOAD, "conservative", [0, 100, 150, 2, 150]),
    ],
)
def test_backfilling_start_times_match_worked_example(workload, agent, expected):
    assert simulate_start_times(workload, agent) == expected


def test_easy_sjbf_keeps_the_oldest_job_at_the_head():
    assert simulate_start_order(SEQUENTIAL_WORKLOAD, "easy-sjbf") == "abcd"


def test_easy_fairshare_backfills_where_fairshare_blocks():
    assert simulate_start_times(COMPETING_BACKFILL_WORKLOAD, "fairshare")[3] == 150
    assert simulate_start_times(COMPETING_BACKFILL_WORKLOAD, "easy-fairshare")[3] == 2


def test_pbs_pro_orders_by_priority_then_usage():
    workload = make_workload(1, (0, 100, 100, 1, 1, 0), (1, 9, 9, 1, 1, 0), (2, 9, 9, 1, 2, 0), (3, 9, 9, 1, 1, 5))
    assert simulate_start_order(workload, "pbs-pro") == "cba"


def test_pbs_pro_orders_priorities_beyond_32_bits():
    priorities = (2**31 - 1, 2**31, 2**32 - 1, -(2**31) - 1, 2**32)
    workload = make_workload(1, (0, 100, 100, 1, 1, 0), *((1, 9, 9, 1, 1, priority) for priority in priorities))
    assert simulate_start_order(workload, "pbs-pro") == "ecbad"
    assert simulate_start_order(workload, lambda job: -job.priority) == "ecbad"


@pytest.mark.parametrize("order", ["f1", "f2", "f3", "f4"])
def test_fitted_scores_measure_submit_times_from_the_start_of_the_history(order):
    workload = make_random_workload(0, unit=600)[20:]
    assert simulate_start_times(workload, f"easy-{order}") == reference.ReferenceSimulator(workload).run(
        reference.make_backfilling_policy(order)
    )


def test_pbs_pro_holds_a_job_after_24_hours_of_waiting():
    workload = make_workload(2, (0, 30 * HOUR, 30 * HOUR, 1), (1, 9, 9, 2), (25 * HOUR, 9 * HOUR, 9 * HOUR, 1))
    assert simulate_start_times(workload, "pbs-pro") == [0, 30 * HOUR, 30 * HOUR + 9]
    assert simulate_start_times(workload, "pbs-pro:limit=off") == [0, 34 * HOUR, 25 * HOUR]


def test_easy_plus_plus_predicts_from_the_last_two_run_times():
    # User 7's jobs ran 10 and 20 s, so the last job is expected to end at 65, before the 2-CPU job's hold at 130.
    workload = make_workload(
        2, (0, 10, 500, 1, 7), (0, 20, 500, 1, 7), (30, 100, 100, 1, 1), (40, 9, 9, 2, 2), (50, 200, 500, 1, 7)
    )
    assert simulate_start_times(workload, "easy-sjbf")[3:] == [130, 139]
    assert simulate_start_times(workload, "easy++")[3:] == [250, 50]


def test_plans_preserve_start_order_after_an_early_completion_unlike_conservative():
    # When job 1 ends early at 10, job 3 fits immediately, but is planned after job 2.
    workload = make_workload(2, (0, 100, 100, 1), (0, 10, 100, 1), (1, 50, 50, 2), (2, 30, 30, 1))
    assert simulate_start_times(workload, "conservative")[2:] == [100, 10]
    assert simulate_start_times(workload, "esg")[2:] == simulate_start_times(workload, "best-gap")[2:] == [100, 150]


def test_bsg_selects_the_gap_with_the_fewest_unused_cpu_seconds():
    # The plan leaves one CPU free from 0 to 100 and from 110 to 140.
    workload = make_workload(4, (0, 100, 100, 3), (0, 10, 10, 4), (0, 30, 30, 3), (0, 10, 10, 4), (0, 25, 25, 1))
    assert simulate_start_times(workload, "esg")[4] == 0
    assert simulate_start_times(workload, "bsg")[4] == 110


def test_tabu_reorders_a_long_job_after_a_short_job():
    workload = make_workload(1, (0, 1000, 1000, 1), (400, 900, 900, 1), (800, 10, 10, 1))
    assert (
        simulate_start_times(workload, "best-gap") == simulate_start_times(workload, "tabu:draws=0") == [0, 1000, 1900]
    )
    assert simulate_start_times(workload, "tabu") == [0, 1010, 1000]


BLOCKING_ORDERS = ("fcfs", "lcfs", "sjf", "ljf", "smallest-first", "edf", "fairshare")
EASY_ORDERS = ("sjf", "saf", "wfp3", "unicep", "fairshare", "f1", "f2", "f3", "f4")
REFERENCE_FACTORIES = {
    **{order: lambda order=order: reference.make_blocking_policy(order) for order in BLOCKING_ORDERS},
    **{f"easy-{order}": lambda order=order: reference.make_backfilling_policy(order) for order in EASY_ORDERS},
    **{
        f"easy-{order}:limit=1min": lambda order=order: reference.make_backfilling_policy(order, 60)
        for order in ("saf", "wfp3")
    },
    "sjf:limit=60": lambda: reference.make_blocking_policy("sjf", 60),
    "easy": lambda: reference.make_backfilling_policy("fcfs"),
    "easy-sjbf": lambda: reference.make_backfilling_policy("fcfs", sjbf=True),
    "easy++": reference.make_easy_plus_plus_policy,
    "first-fit": lambda: reference.make_first_fit_policy("fcfs"),
    "pbs-pro:limit=none": lambda: reference.make_first_fit_policy("pbs-pro"),
    "pbs-pro:limit=60s": lambda: reference.make_first_fit_policy("pbs-pro", 60),
    "esg": reference.make_planning_policy,
    "best-gap": reference.make_planning_policy,
    "bsg": lambda: reference.make_planning_policy(best_fit=True),
}


@pytest.mark.parametrize("agent", REFERENCE_FACTORIES)
def test_start_times_match_the_reference_implementation(agent):
    for seed in range(8):
        workload = make_random_workload(seed)
        assert simulate_start_times(workload, agent) == reference.ReferenceSimulator(workload).run(
            REFERENCE_FACTORIES[agent]()
        )


@pytest.mark.filterwarnings("ignore:overflow")  # SplitMix64 relies on unsigned overflow
@pytest.mark.parametrize("seed", range(4))
def test_tabu_matches_the_reference_implementation(seed):
    workload, rng_state = make_random_workload(seed, job_count=30, unit=8), make_rng_state(seed)
    policy = reference.make_planning_policy(draw_integer=lambda count: draw_integer(rng_state, count), max_draws=20)
    expected = reference.ReferenceSimulator(workload).run(policy)
    assert simulate_start_times(workload, f"tabu:draws=20,seed={seed}") == expected
    assert simulate_start_times(workload, "esg") != expected


@pytest.mark.parametrize(
    ("name", "agent", "expected"),
    [
        ("KTH-SP2", "easy-saf:limit=36h", 22.5),
        ("SDSC-SP2", "easy-wfp3", 75.5),
        ("HPC2N", "easy-saf", 104.5),
        ("CTC-SP2", "easy-f1:limit=72h", 26.9),
        ("SDSC-BLUE", "easy-unicep", 26.1),
    ],
)
def test_best_heuristics_reproduce_known_bounded_slowdowns(data_directory, name, agent, expected):
    """The expected values were computed with missing requests rounded up from run times."""
    workload = queuegym.load_workload(next((data_directory / "swf").glob(f"{name}*.swf.gz")), requests="rounded")
    assert round(queuegym.simulate(workload.split("test"), agent).metrics["bounded_slowdown"], 1) == expected


@pytest.mark.parametrize(("name", "expected"), [("KTH-SP2", 62.9), ("CTC-SP2", 26.5), ("SDSC-BLUE", 16.8)])
def test_easy_plus_plus_is_within_5_percent_of_gaussier_et_al(load_real_log, name, expected):
    """SDSC-SP2 is excluded; see Accuracy in docs/agents.md."""
    assert queuegym.simulate(load_real_log(name), "easy++").metrics["bounded_slowdown"] == pytest.approx(
        expected, rel=0.05
    )

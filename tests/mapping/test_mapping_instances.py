"""Validation, splitting and generation of mapping instances."""

import numpy as np
import pytest

from queuegym import InputError, generate_etc, load_etc
from queuegym.mapping import generator
from queuegym.mapping.instance import Instance, Qos

TIMES = [[1.5, 20], [3, 4], [0, 6]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"etc": [1, 2]}, "shape"),
        ({"etc": [[1, 2], [3]]}, "rows of one length"),
        ({"etc": [[1, 2], [3, -1]]}, r"etc\[1, 1\] is -1"),
        ({"arrivals": [0, np.nan, 1]}, r"arrivals\[1\] is nan"),
        ({"actual": np.full((3, 2), np.inf)}, "infinite, but etc is not"),
        ({"changes": [(1, 2, 1)]}, "at most 1"),
        ({"changes": [(1, 0, 2)]}, "share from"),
        ({"changes": [(1, 0, 0), (2, 1, 0)]}, "Task 0 .* might never run"),
        ({"qos": Qos([1, 1], [4, 4], [1] * 3, [1, 5, 1], [1] * 3)}, "Task 1 .* might never run"),
    ],
)
def test_invalid_instance_raises(arguments, message):
    with pytest.raises(InputError, match=message):
        Instance(**{"etc": TIMES} | arguments)


def test_split_is_by_arrival_time_and_keeps_machine_availability():
    instance = Instance(np.arange(20).reshape(10, 2), np.arange(10)[::-1], changes=[(2, 0, 0.5), (8, 0, 1)])
    test_split = instance.split("test")
    assert test_split.etc[:, 0].tolist() == [4, 2, 0]
    assert (test_split.arrivals.tolist(), test_split.changes) == ([0, 1, 2], ((0, 0, 0.5), (1, 0, 1)))


@pytest.mark.parametrize("etc_class", generator.ETC_CLASSES)
def test_generated_classes_match_the_statistics_of_brauns_instances(data_directory, etc_class):
    def compute_statistics(etc):
        return etc.mean(), etc.min(axis=1).mean(), (np.diff(etc) >= 0).mean(), (np.diff(etc[:, ::2]) >= 0).mean()

    reference = load_etc(data_directory / "etc" / f"u_{etc_class}.0").etc
    assert compute_statistics(generate_etc(etc_class, 4096).etc) == pytest.approx(
        compute_statistics(reference), rel=0.2
    )


@pytest.mark.parametrize(
    ("pattern", "deviation"), [("poisson", 1), ("uniform", 0.577), ("normal", 0.333), ("periodic", 0)]
)
def test_interarrival_times_have_the_expected_mean_and_deviation(pattern, deviation):
    interarrival_times = (
        np.diff(generator.with_arrivals(generate_etc(tasks=9000, machines=1), pattern, mean_gap=3).arrivals) / 3
    )
    assert (interarrival_times.mean(), interarrival_times.std()) == pytest.approx((1, deviation), abs=0.04)


@pytest.mark.parametrize("pattern", generator.SIZE_DISTRIBUTIONS)
def test_expected_time_is_task_size_divided_by_machine_rate(pattern):
    etc = generator.generate_by_rates(9000, [1, 4], sizes=pattern, mean_size=50).etc
    assert etc[:, 0].mean() == pytest.approx(50, rel=0.03)
    np.testing.assert_allclose(etc[:, 0], 4 * etc[:, 1])


def test_noise_is_unbiased_and_faster_machines_cost_more():
    instance = generator.with_qos(generator.with_noise(generate_etc("c_lolo"), 0.3))
    factors = instance.actual / instance.etc
    assert (factors.mean(), factors.std()) == pytest.approx((1, 0.3), abs=0.02)
    assert (np.diff(instance.qos.price) < 0).all()

"""The LP lower bound on the makespan."""

import numpy as np
import pytest
from scipy.optimize import linprog

from queuegym import generate_etc
from queuegym.mapping import bound
from queuegym.mapping.generator import ETC_CLASSES
from queuegym.mapping.instance import Instance


@pytest.mark.parametrize("etc_class", ETC_CLASSES[::2])
def test_column_generation_matches_full_lp(etc_class):
    etc = generate_etc(etc_class, 25, 8).etc
    loads = np.hstack([*map(np.diag, etc), -np.ones((8, 1))])
    assignment_constraints = np.hstack([np.kron(np.eye(25), np.ones(8)), np.zeros((25, 1))])
    optimum = linprog(np.eye(201)[-1], loads, np.zeros(8), assignment_constraints, np.ones(25)).fun
    assert bound.solve_relaxation(etc, np.zeros(8)).bound == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("etc_arguments", [("s_hihi", 512, 16), ("c_hihi", 1000, 64)])
def test_approximate_bound_is_within_one_percent_below_lp_optimum(monkeypatch, etc_arguments):
    instance = generate_etc(*etc_arguments)
    exact_bound = bound.lower_bound(instance)
    monkeypatch.setattr(bound, "MAX_LP_TASKS", 0)
    assert 0.99 * exact_bound < bound.lower_bound(instance) < exact_bound


def test_bound_uses_arrivals_and_actual_times():
    assert bound.lower_bound(Instance([[2, 2], [2, 3]], arrivals=[0, 10])) == 12
    assert bound.lower_bound(Instance([[9, 9]] * 3, actual=[[2, 2]] * 3)) == pytest.approx(3)

"""Edited workloads and instances are validated when an environment is made, and later edits have no effect."""

import copy
import pickle
import re
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import queuegym
from queuegym import InputError, Site
from queuegym.mapping.instance import Instance

from helpers import record_episode
from problems import cluster, grid, mapping, preemptive

WORKLOAD_FACTORIES = {"Cluster": cluster.make_problem, "Grid": grid.make_problem, "Preemptive": preemptive.make_problem}
COLUMNS = ("submit", "run", "request", "cpus", "priority", "user", "wait")
NON_INTEGERS = (np.nan, np.inf, -np.inf, 1.5, 1e19, 2**63, 10**30, "3", None, pd.NA, 1 + 1j, pd.Timedelta(seconds=3))


@pytest.fixture(params=WORKLOAD_FACTORIES)
def env_name(request):
    return request.param


@pytest.fixture
def workload(env_name):
    """A workload with 10 jobs of history."""
    return WORKLOAD_FACTORIES[env_name](0)[10:]


def make_env(env_name, workload, **options):
    return gym.make(f"queuegym/{env_name}-v0", workload=workload, **options).unwrapped


def run_episode(env):
    record_episode(env, queuegym.make_agent("random", env))
    return env.result()


def replace_value(workload, table_name, column, value, row=3):
    """Return a copy of `workload` with one value replaced. pandas infers the column's dtype."""
    table = getattr(workload, table_name)
    values = table[column].tolist()
    values[row] = value
    return replace(workload, **{table_name: table.assign(**{column: values})})


@pytest.mark.parametrize("table_name", ["jobs", "history"])
def test_non_integer_value_raises_with_column_and_job(env_name, workload, table_name):
    job_id = getattr(workload, table_name)["job_id"][3]
    for column in COLUMNS:
        for value in NON_INTEGERS:
            location = rf"{job_id} \(row 3\)" if value.__class__ is not complex else r"\d+ \(row 0\)"
            with pytest.raises(InputError, match=rf"{table_name}\['{column}'\] is .+ for job {location}"):
                make_env(env_name, replace_value(workload, table_name, column, value))


@pytest.mark.parametrize("table_name", ["jobs", "history"])
def test_out_of_range_value_raises_with_value(env_name, workload, table_name):
    cases = [("submit", -1), ("submit", 2**62), ("run", 0), ("run", 10**9), ("request", -5), ("request", 2**62)]
    cases += [("cpus", 0), ("cpus", 2**32 + 1), ("cpus", 1.5), ("wait", 2**62)]
    cases += [("home", -1), ("home", 3), ("home", 2**32)] if env_name == "Grid" else []
    cases += [("cpus", 9)] if table_name == "jobs" else []
    cases += [("limit", -1), ("limit", np.nan)] if (env_name, table_name) == ("Preemptive", "jobs") else []
    for column, value in cases:
        with pytest.raises(InputError, match=re.escape(f"{table_name}['{column}'] is {value} for job")):
            make_env(env_name, replace_value(workload, table_name, column, value))


@pytest.mark.parametrize("table_name", ["jobs", "history"])
def test_malformed_table_raises(env_name, workload, table_name):
    table = getattr(workload, table_name)
    cases = [(table.drop(columns=column), f"no column '{column}'") for column in (*COLUMNS, "job_id")]
    cases += [
        (table.iloc[::-1], "must not be less than that of the previous row"),
        (pd.concat([table, table["run"]], axis=1), "2 columns named 'run'"),
        (table.astype({"run": "timedelta64[ns]"}), r"\['run'\] is Timedelta"),
        (table.astype({"submit": "datetime64[s]"}), r"\['submit'\] is Timestamp"),
        (table.astype({"cpus": bool}), r"\['cpus'\] is True"),
        (table.assign(run=table["run"].astype("Int64").shift()), r"\['run'\] is <NA>"),
        (table.to_dict(), "must be a DataFrame"),
    ]
    for edited_table, message in cases:
        with pytest.raises(InputError, match=message):
            make_env(env_name, replace(workload, **{table_name: edited_table}))


def test_empty_table_and_history_after_first_job_raise(env_name, workload):
    with pytest.raises(InputError, match="jobs has no rows"):
        make_env(env_name, replace(workload, jobs=workload.jobs.iloc[:0]))
    with pytest.raises(InputError, match="must not exceed the first submit time"):
        make_env(env_name, replace_value(workload, "history", "submit", 10**9, row=-1))


def test_table_is_validated_before_homes_and_limits_are_derived():
    edited_workload = replace_value(cluster.make_problem(0), "jobs", "request", np.nan)
    with pytest.raises(InputError, match=r"\['request'\] is nan"):
        make_env("Preemptive", edited_workload)
    edited_workload = replace_value(cluster.make_problem(0), "jobs", "cpus", np.nan)
    with pytest.raises(InputError, match=r"\['cpus'\] is nan"):
        make_env("Grid", edited_workload, sites=[Site("only", 8)])


def test_integers_in_other_dtypes_give_the_same_result(env_name, workload):
    expected = run_episode(make_env(env_name, workload))
    for dtype in (float, np.int32, "Int64", "category", object):
        jobs = workload.jobs.astype(dict.fromkeys(COLUMNS, dtype)).set_axis(workload.jobs.index[::-1])
        result = run_episode(make_env(env_name, replace(workload, jobs=jobs)))
        pd.testing.assert_frame_equal(result.jobs, expected.jobs)
        assert jobs["run"].dtype == dtype, "the caller's table was modified"


@pytest.mark.parametrize("episode_jobs", [None, 20])
def test_edit_after_make_does_not_change_result(env_name, workload, episode_jobs):
    expected = run_episode(make_env(env_name, copy.deepcopy(workload), episode_jobs=episode_jobs))
    env = make_env(env_name, workload, episode_jobs=episode_jobs)
    for table in (workload.jobs, workload.history):
        table.loc[:, ["run", "cpus"]] = 1
        del table["request"]
    result = run_episode(env)
    if env_name != "Preemptive":
        result.workload.jobs.loc[:, "run"] = 1
    for actual in (result, run_episode(env)):
        pd.testing.assert_frame_equal(actual.jobs, expected.jobs)
        assert actual.metrics == expected.metrics


@pytest.mark.parametrize(
    "copy_instance", [lambda value: value, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value, 4))]
)
def test_instance_arrays_are_immutable(copy_instance):
    instance = copy_instance(mapping.make_problem(1))
    arrays = [instance.etc, instance.actual, instance.arrivals, instance.eligible_etc, instance.arrival_order]
    for array in (*arrays, *vars(instance.qos).values()):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    np.testing.assert_equal(instance.eligible_etc, mapping.make_problem(1).eligible_etc)


def test_instance_rejects_values_that_a_cast_would_change():
    for etc in ([[1 + 1j]], np.ones((1, 1), "timedelta64[ms]"), [[10**400]], np.ma.masked_equal([[1, 2]], 2)):
        with pytest.raises(InputError, match="etc"):
            Instance(etc)

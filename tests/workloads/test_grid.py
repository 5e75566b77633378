"""Home sites, combined logs and sites files."""

import numpy as np
import pandas as pd
import pytest

import queuegym
from queuegym import InputError, Site
from queuegym.units import HOUR
from queuegym.workloads.sites import read_machines

from helpers import make_random_workload, write_swf
from problems.grid import make_grid


def test_users_are_assigned_in_proportion_to_site_size_independently_of_the_split():
    log = queuegym.generate_workload(3000, cpus=8, users=200)
    sites = [Site("a", 30), Site("b", 10)]
    homes = queuegym.load_grid(log, sites).jobs.groupby("user")["home"]
    assert homes.nunique().max() == 1
    assert homes.first().mean() == pytest.approx(0.25, abs=0.02)
    pd.testing.assert_frame_equal(
        queuegym.load_grid(log.split("test"), sites).jobs, queuegym.load_grid(log, sites).split("test").jobs
    )


def test_jobs_larger_than_their_home_site_or_every_site_are_counted():
    grid = make_grid([Site("a", 2), Site("b", 4)], (0, 1, 2, 0), (0, 1, 3, 0), (0, 1, 5, 1))
    assert grid.jobs["home"].tolist() == [0, 1]
    assert grid.summary.dropped == {"wider than every site": 1}
    assert list(grid.summary.changed.values()) == [1]


def test_built_in_grid_submissions_peak_in_the_local_afternoon():
    grid = queuegym.generate_grid()
    for home, jobs in grid.jobs.groupby("home"):
        local_times = pd.to_datetime(jobs["submit"] + grid.unix_start, unit="s", utc=True).dt.tz_convert(
            grid.sites[home].timezone
        )
        angle = np.angle(np.exp(2j * np.pi * (local_times.dt.hour + 0.5) / 24).mean())
        assert 13 < angle / (2 * np.pi) * 24 % 24 < 16


def test_per_site_logs_keep_their_local_submit_times(tmp_path):
    # Both jobs are submitted at 09:00 on a Tuesday, local time.
    write_swf(tmp_path / "a.swf", (0, 1, 1), header="; UnixStartTime: 836290800\n; TimeZoneString: Europe/Stockholm\n")
    write_swf(tmp_path / "b.swf", (5 * 24 * HOUR + 9 * HOUR, 2, 1))
    text = '[[site]]\nname = "a"\nlog = "a.swf"\n[[site]]\nname = "b"\nlog = "b.swf"\ntimezone = "asia/tokyo"\ncpus = 4'
    (tmp_path / "grid.toml").write_text(text)
    grid = queuegym.load_grid(sites=tmp_path / "grid.toml")
    times = pd.to_datetime(grid.jobs["submit"] + grid.unix_start, unit="s").dt.strftime("%a %H:%M")
    assert list(zip(times, grid.jobs["home"], strict=True)) == [("Tue 00:00", 1), ("Tue 08:00", 0)]
    assert (grid.cpus, grid.jobs["user"].nunique()) == (12, 2)


def test_columns_apply_to_per_site_logs_and_are_rejected_without_a_log(tmp_path):
    (tmp_path / "a.csv").write_text("submit,secs,cpus\n0,7,1\n")
    (tmp_path / "grid.toml").write_text('[[site]]\nname = "a"\nlog = "a.csv"\ncpus = 4')
    grid = queuegym.load_grid(sites=tmp_path / "grid.toml", columns={"run": "secs"})
    assert grid.jobs["run"].tolist() == [7]
    for workload in (None, grid):
        with pytest.raises(queuegym.InputError, match=r"queue_order=.* applies when a log is loaded"):
            queuegym.load_grid(workload, queue_order=["urgent"])


def test_partition_sites_divide_the_cpus_by_requested_work(tmp_path):
    log = write_swf(tmp_path / "log.swf", (0, 4, 9), (0, 4, 9), (0, 2, 5))
    assert [(site.name, site.cpus) for site in queuegym.load_grid(log, "partitions").sites] == [("5", 2), ("9", 6)]


def test_load_grid_passes_cpus_columns_and_queue_order_to_the_loader():
    table = pd.DataFrame({"submit": 0, "secs": [5, 7], "cpus": 1, "queue": ["normal", "urgent"]})
    grid = queuegym.load_grid(table, cpus=3, columns={"run": "secs"}, queue_order=["urgent"])
    assert [site.cpus for site in grid.sites] == [3]
    assert grid.jobs[["run", "priority"]].to_numpy().tolist() == [[5, 0], [7, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name = 'b'\ncpus = 4\nsped = 2", "Site 'b': Unknown key 'sped'. Did you mean 'speed'"),
        ("name = 'b'\ncpus = 4\ntimezone = 'Berlin'", "Site 'b': 'Berlin' is not a time zone. Did you mean 'Europe/B"),
        ("name = 'a'\ncpus = 4", "Two sites are named 'a'. Site names must be unique"),
        ("name = 'b'\ncpus = 0", "Site 'b': cpus must be an integer of at least 1"),
        (f"name = 'b'\ncpus = 4\nspeed = {10**400}", "Site 'b': speed must be at most 1e30"),
        ("name = 'b'\ncpus = 4\nspeed = -1", "Site 'b': speed must be a number above 0"),
        ("name = 'b'\ncpus = 4\ndelay = -5", "Site 'b': delay must be a duration"),
        ("cpus = 4", "Site 2 has no name"),
        ("\nname: b", "is not TOML.*line 6"),
    ],
)
def test_invalid_sites_file_raises_with_the_cause(tmp_path, text, message):
    (tmp_path / "grid.toml").write_text(f"[[site]]\nname = 'a'\ncpus = 4\n[[site]]\n{text}")
    with pytest.raises(InputError, match=f"grid.toml.*{message}"):
        queuegym.load_grid(sites=tmp_path / "grid.toml")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.toml", "[[site]]\nname = 'a'\ncpus = 8\nspeed = 1.5\ndelay = '5min'\ntimezone = 'UTC'\npeak_price = 2\n"),
        ("g.machines", "0\ta\t2\t4\t1\t100\n1\tb\t1\t4\t1.5\t100\n"),
    ],
)
def test_mutated_sites_files_load_or_raise_input_error(tmp_path, name, text):
    rng, log, error_count = np.random.default_rng(0), make_random_workload(0), 0
    for _ in range(150):
        index = rng.integers(len(text))
        insertion = rng.choice(["", "[", "'", "-", "nan", "\n", "=", "1e400", "true", "{}", "[1]", "0", "\t"])
        (tmp_path / name).write_text(text[:index] + insertion + text[index + rng.integers(4) :])
        try:
            assert all(site.cpus > 0 < site.speed for site in queuegym.load_grid(log, tmp_path / name).sites)
        except InputError:
            error_count += 1
    assert 0 < error_count < 150


@pytest.mark.parametrize("first_line", ["\ta\t2\t4\t1\t99", "#DIV/0!\ta\t2\t4\t1\t99", "0\ta\t2.0\t4.0\t1\t99"])
def test_machines_file_keeps_a_site_with_a_spreadsheet_artefact(first_line, tmp_path):
    path = tmp_path / "grid.machines"
    path.write_text(f"{first_line}\n1\tb\t1\t4\t1,5\t99\n#2\tdisabled\t1\t4\t1\t99\n")
    assert read_machines(path) == [Site("a", 8), Site("b", 4, 1.5)]

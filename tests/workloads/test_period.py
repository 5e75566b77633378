"""Selection of a period by `since` and `until`, and detection of outlying submit times."""

from datetime import date, datetime

import pandas as pd
import pytest

from queuegym import InputError, Site, load_grid, load_workload
from queuegym.preemptive.streams import load_source
from queuegym.units import DAY, HOUR

# One job at midnight UTC of each day, whose id is the day of the month.
DATED = pd.DataFrame({"submit": pd.date_range("2024-03-01", periods=20), "run": 60, "request": 60, "cpus": 1})
RELATIVE = DATED.assign(submit=[day * DAY for day in range(1, 21)])


def get_id_range(log):
    return log.jobs["job_id"].min(), log.jobs["job_id"].max()


@pytest.mark.parametrize(
    "since",
    [
        "2024-03-14",
        " 2024/03/14 ",
        "2024-03-13T00:00:01",
        "2024-03-14 01:00+01:00",
        "14 March 2024",
        "Mar 14, 2024",
        "14.03.2024",
        "03/14/2024",
        date(2024, 3, 14),
        datetime.fromisoformat("2024-03-13T12:00"),
        pd.Timestamp("2024-03-13 19:00", tz="America/Chicago"),
        1_710_374_400,
        "13d",
    ],
)
def test_since_is_inclusive_and_until_is_exclusive(since):
    assert get_id_range(load_workload(DATED, 1, since=since)) == (14, 20)
    assert get_id_range(load_workload(DATED, 1, until=since)) == (1, 13)


def test_duration_is_an_absolute_time_on_a_relative_clock():
    log = load_workload(RELATIVE, 1, since="3d", until=10 * DAY)
    assert get_id_range(log) == (3, 9)
    assert (log.summary.rows, log.summary.dropped) == (20, {"submitted outside the selected period": 13})
    assert log.get_warnings() == []


def test_date_is_parsed_in_the_time_zone_of_the_log(tmp_path):
    header = (
        "; MaxProcs: 1\n; UnixStartTime: 1719792000\n; TimeZoneString: Europe/Berlin\n"  # 2024-07-01 02:00 in Berlin
    )
    rows = (f"{hour} {hour * HOUR} 0 5 1 -1 -1 1 9{' -1' * 9}\n" for hour in range(48))
    (tmp_path / "log.swf").write_text(header + "".join(rows))
    assert get_id_range(load_workload(tmp_path / "log.swf", since="2024-07-02")) == (22, 47)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (DATED, {"since": "03/04/2024"}, "either 2024-03-04 or 2024-04-03"),
        (DATED, {"since": "2024"}, "either a date or a number of seconds"),
        (DATED, {"until": "20240305"}, "either a date or a number of seconds"),
        (DATED, {"since": "March 5"}, "since must be a date"),
        (DATED, {"since": "2024-02-30"}, "since must be a date"),
        (DATED, {"until": ""}, "until must be a date"),
        (DATED, {"until": -2024}, "until must be a date"),
        (DATED, {"since": "2025-01"}, "since=2025-01.*from 2024-03-01T00:00:00 to 2024-03-20T00:00:00"),
        (DATED, {"since": "5d", "until": "2d"}, "No job was submitted in the period since=5d, until=2d"),
        (RELATIVE, {"since": "2024-03-05"}, "the log has no dates"),
    ],
)
def test_invalid_period_raises(table, options, message):
    with pytest.raises(InputError, match=message):
        load_workload(table, 1, **options)


def test_grid_and_stream_loaders_apply_since_only_when_loading_a_log(tmp_path):
    DATED.to_csv(tmp_path / "log.csv")
    (tmp_path / "sites.toml").write_text('[[site]]\nname = "a"\ncpus = 1\nlog = "log.csv"\n')
    assert len(load_grid(sites=tmp_path / "sites.toml", since="15d")) == 5
    assert len(load_grid(DATED, [Site("a", 1)], since="15d")) == 5
    assert len(load_source(DATED, 1, since="15d")) == 5
    for arguments in ((), (None, [Site("a", 1)]), (load_workload(DATED, 1),)):
        with pytest.raises(InputError, match="since='15d' applies when a log is loaded"):
            load_grid(*arguments, since="15d")
    with pytest.raises(InputError, match="since='15d' applies when a log is loaded"):
        load_source(None, since="15d")


@pytest.mark.parametrize(
    ("outlier_days", "option"), [([0], "--since"), ([0, 40, 90, 99], "--since"), ([200, 400], "--until")]
)
def test_offered_load_excludes_outliers(outlier_days, option):
    submit = [100 * DAY + hour * HOUR for hour in range(100)] + [day * DAY for day in outlier_days]
    table = pd.DataFrame({"submit": submit, "run": HOUR, "request": HOUR, "cpus": 1})
    log = load_workload(table, 2)
    assert log.offered_load == 100 / (2 * 99)
    (warning,) = log.get_warnings()
    assert f"all others: {len(outlier_days)}." in warning
    bound = warning.partition(option)[2].split()[0]
    assert get_id_range(load_workload(table, 2, **{option[2:]: bound})) == (1, 100)


@pytest.mark.parametrize("submit", [[0], [0] * 30, [0, 0] + [DAY] * 30, [*range(50), *range(DAY, DAY + 50)]])
def test_bursts_and_large_groups_are_not_outliers(submit):
    log = load_workload(pd.DataFrame({"submit": submit, "run": 1, "cpus": 1}), 1)
    assert len(log.get_main_period()) == len(log)

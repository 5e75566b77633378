"""Tests of the recorded schedule's row, a comparison's output files and the figures."""

import csv
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import queuegym
from queuegym.evaluation.problems import PROBLEM_NAMES, get_problem_spec
from queuegym.evaluation.recorded_schedule import SITE_ROW
from queuegym.mapping.instance import Instance
from queuegym.report import packing
from queuegym.report.groups import select_groups
from queuegym.scripts.compare import compare as compare_command
from queuegym.scripts.tables import print_comparison

from helpers import make_random_workload, make_workload
from problems import get_problem_fixtures

# EASY starts these at 0, 50 and 5; the site started them at 20, 80 and 5.
LOG = """; MaxProcs: 4
1 0 20 50 3 -1 -1 3 100 -1 1 1 -1 -1 -1 -1 -1 -1
2 0 80 10 4 -1 -1 4 10 -1 1 2 -1 -1 -1 -1 -1 -1
3 5 0 20 1 -1 -1 1 20 -1 1 1 -1 -1 -1 -1 -1 -1
"""


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.swf").write_text(LOG)
    return tmp_path / "log.swf"


def replace_waits(workload, waits):
    return replace(workload, jobs=workload.jobs.assign(wait=waits))


def read_page_data(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))[1])


def test_site_row_is_printed_and_saved_but_excluded_from_json_and_ranks(log, tmp_path, capsys):
    compare_command(log, "fcfs,easy")
    table = capsys.readouterr().out
    assert re.search(r"site \(as logged\) +3\.8 +33 s +80 s", table)
    assert "The replay does not model" in table

    compare_command(log, "fcfs,easy", out=tmp_path / "out", as_json=True)
    printed, saved = json.loads(capsys.readouterr().out), json.loads((tmp_path / "out" / "results.json").read_text())
    compare_command(log, "fcfs,easy", as_json=True)
    assert json.loads(capsys.readouterr().out) == printed
    assert list(printed) == ["fcfs", "easy"]
    assert (saved["site_row"], saved["ranks"]) == (SITE_ROW, {"easy": 1, "fcfs": 2})
    assert "score" not in saved["metrics"][SITE_ROW]
    assert pd.read_csv(tmp_path / "out" / saved["schedules"][SITE_ROW])["start"].tolist() == [20, 80, 5]
    assert pd.read_csv(tmp_path / "out" / "metrics.csv")["agent"].tolist() == ["fcfs", "easy", SITE_ROW]
    assert "The replay does not model" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_site_row_covers_only_jobs_with_known_start_times():
    workload = make_random_workload(0)
    easy_jobs = queuegym.simulate(workload, "easy").jobs
    waits = (easy_jobs["start"] - easy_jobs["submit"]).mask(easy_jobs.index >= 57, -1)
    comparison = queuegym.compare(replace_waits(workload, waits), "easy")
    assert comparison.metrics[SITE_ROW]["ratio"] == 1
    assert "57 of these 60 jobs" in comparison.site_notes[1]
    oversubscribed_comparison = queuegym.compare(replace_waits(make_workload(4, (0, 9, 9, 3), (1, 9, 9, 3)), 0), "easy")
    assert re.findall(r"\d+", oversubscribed_comparison.site_notes[1])[:2] == ["6", "4"]  # peak and available CPUs
    assert queuegym.Report(oversubscribed_comparison).gantt(SITE_ROW).layout.yaxis.range == (0, 6)


@pytest.mark.parametrize(
    ("waits", "load", "sites", "reason"),
    [
        (-1, 1, None, ""),
        ([3, -1] * 30, 1, None, "30 of these 60"),
        (3, 1.2, None, "another load"),
        (3, 1, [queuegym.Site("a", 8), queuegym.Site("b", 8)], ""),
    ],
)
def test_site_row_is_omitted_when_not_comparable(waits, load, sites, reason):
    options = {"sites": sites} if sites else {}
    comparison = queuegym.compare(replace_waits(make_random_workload(0), waits).scale_load(load), "easy", **options)
    assert list(comparison.results) == ["easy"]
    assert [reason in note for note in comparison.site_notes] == [True] * bool(reason)


def test_figure_data_matches_the_schedules(log):
    report = queuegym.Report(queuegym.compare(log, ["fcfs", "easy"]))
    queue, busy = (np.array(trace.y) for trace in report.timeline().data if trace.name == "easy")
    # Over the site's 90 s, in 300 bins: job 2 waits for 50 s, and 3, then 4, then 3, then 4 CPUs are busy.
    assert queue[[0, 165, 167]] == pytest.approx([1, 1, 0])
    assert busy[[0, 50, 100, 180, 250]] == pytest.approx([0.75, 1, 0.75, 1, 0])
    waits = report.waits().data[0]
    assert (waits.y[0], waits.x[-1], waits.y[-1]) == pytest.approx((2 / 3, 55, 1 / 3))
    assert report.standings().data[0].x[0] == pytest.approx((1 + 6 + 3.75) / (1 + 6 + 1))

    users = report.groups("user").query("agent == 'fcfs'")
    assert users[["group", "jobs", "value", "baseline"]].values.tolist() == [["1", 2, 27.5, 0], ["2", 1, 50, 50]]
    size_chart = report.gains("width")
    assert size_chart.layout.yaxis.ticktext == ("1  (1)", "3 to 4  (2)")
    assert [list(row) for row in size_chart.data[0].text] == [["55 s", "0 s", "0 s"], ["25 s", "25 s", "50 s"]]
    assert np.array(size_chart.data[0].z) == pytest.approx(np.array([[1, 0, 0], [0, 0, 1 / 3]]))
    bars = [trace for trace in report.gantt("easy", 30, 55).data if trace.base]
    assert [(*bar.base, *bar.x, *bar.width, bar.customdata[0][0]) for bar in bars] == [
        (0, 50, 3, "1"),
        (50, 10, 4, "2"),
    ]


def test_user_chart_lists_largest_regressions_first():
    # Under SJF, a stream of short jobs from 20 users delays the only job of user 99.
    jobs = pd.DataFrame({"submit": np.arange(100) * 100, "run": 100, "user": np.arange(100) % 20})
    jobs.loc[100] = 1, 150, 99
    workload = queuegym.load_workload(jobs.assign(cpus=1, request=jobs["run"]).sort_values("submit"), 1)
    chart = queuegym.Report(queuegym.compare(workload, ["easy", "sjf"])).gains("user")
    assert chart.layout.yaxis.ticktext[0] == "99  (1)"
    assert len(chart.layout.yaxis.ticktext) == 15
    assert list(chart.data[0].text[0]) == ["1.65 min", "167 min"]
    assert {text.split()[1] for row in chart.data[0].text for text in row} == {"min"}


def test_selected_groups_include_each_agents_largest_regressions():
    regressions = {"bad": [1000 + user for user in range(30)] + [0] * 10, "mild": [0] * 38 + [1, 2]}
    rows = [
        (agent, str(user), increase) for agent, values in regressions.items() for user, increase in enumerate(values)
    ]
    table = pd.DataFrame(rows, columns=["agent", "group", "value"]).assign(by="user", baseline=0)
    assert select_groups(table) == [*map(str, [29, 28, 27, 26, 25, 39, 38, *range(8)])]


def test_table_and_standings_follow_the_ranks_and_have_no_score(log, tmp_path, capsys):
    comparison = queuegym.compare(log, ["fcfs", "sjf", "easy"])
    comparison = replace(comparison, ranks={"fcfs": 2, "easy": 1}, controls=["sjf"])
    expected_order = ["easy", "fcfs", "sjf", SITE_ROW]
    print_comparison(comparison)
    printed = capsys.readouterr().out
    assert [line.split("  ")[0] for line in printed.splitlines()[3:7]] == expected_order
    report = queuegym.Report(comparison)
    standings = report.standings()
    assert list(standings.layout.yaxis.ticktext) == expected_order
    assert [expected_order[trace.y[0]] for trace in standings.data] == [trace.name for trace in standings.data]
    report.save(tmp_path / "report.html")
    for text in (printed, (tmp_path / "report.html").read_text("utf-8").partition("<script")[0]):
        assert "Score" not in text
        assert "sjf is an unranked control" in text


@pytest.mark.parametrize("name", PROBLEM_NAMES)
def test_report_charts_cover_all_jobs_for_every_problem(name, tmp_path):
    problem_spec = get_problem_spec(name)
    comparison = queuegym.compare(
        get_problem_fixtures(problem_spec).make_problem(0), ["random", problem_spec.baseline], env=name
    )
    report = queuegym.Report(comparison)
    report.save(tmp_path / "report.html")
    assert {"standings", "timeline", "waits", "gains-length"} <= read_page_data(tmp_path / "report.html")[
        "figures"
    ].keys()
    assert comparison.ranks.keys() == {"random", problem_spec.baseline}
    result = comparison.results["random"]
    runs = getattr(result, "schedule", result.jobs)
    work = ((runs["end"] - runs["start"]) * runs.get("cpus", 1)).sum()
    area = sum(np.dot(trace.x, trace.width) for trace in report.gantt("random", start=0).data if trace.base)
    assert area == pytest.approx(work * read_page_data(tmp_path / "report.html")["gantt"]["timeAxis"]["scale"])
    assert (report.groups().groupby(["by", "agent"])["jobs"].sum() == len(result.jobs)).all()


def test_mapping_agents_are_ranked_by_objective():
    comparison = queuegym.compare(Instance([[1, 2], [1, 2], [1, 2]]), ["met", "min-min", "max-min"])
    assert comparison.ranks == {"min-min": 1, "max-min": 1, "met": 3}


@pytest.mark.parametrize(
    "problem",
    [
        make_workload(1, (10**14, 1, 1, 1)),
        Instance([[0.0]]),
        queuegym.load_tasks(pd.DataFrame({"width": [1], "work": [1], "limit": [0]}), 1),
    ],
)
def test_report_renders_for_a_single_job(problem, tmp_path):
    baseline = "waiting-limit" if "limit" in getattr(problem, "jobs", ()) else "random"
    queuegym.Report(queuegym.compare(problem, baseline)).save(tmp_path / "report.html")
    assert read_page_data(tmp_path / "report.html")["gantt"]["jobs"] == 1


def test_agent_with_unrecorded_runs_is_omitted_from_time_charts(tmp_path):
    tasks = get_problem_fixtures(get_problem_spec("preemptive")).make_problem(0)
    report = queuegym.Report(queuegym.compare(tasks, "random", runs_per_task=0))
    report.save(tmp_path / "report.html")
    assert "than were recorded: random" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(queuegym.InputError, match="runs_per_task"):
        report.gantt("random")


def test_oversized_schedule_is_truncated_with_a_note(monkeypatch, tmp_path):
    monkeypatch.setattr(packing, "MAX_BYTES", 2000)
    queuegym.Report(queuegym.compare(make_random_workload(0, job_count=900), "easy")).save(tmp_path / "report.html")
    gantt = read_page_data(tmp_path / "report.html")["gantt"]
    assert 1000 < sum(len(column["data"]) for column in gantt["columns"]) <= 2000
    assert f"shows the first {gantt['jobs']} of" in (tmp_path / "report.html").read_text("utf-8")


def test_csv_files_escape_formulas(tmp_path):
    names = ["<script>", "=1+1"]
    workload = replace(make_random_workload(0), names={"user": [*names, "c", "d"]})
    comparison = queuegym.compare(
        workload, dict.fromkeys(names, "easy"), sites=[queuegym.Site(name, 8) for name in names]
    )
    queuegym.Report(comparison).save_all(tmp_path / "batch")
    tasks = pd.DataFrame({"name": names, "width": 1, "work": 1, "limit": 1})
    tasks.to_csv(tmp_path / "tasks.csv", index=False)
    compare_command(tmp_path / "tasks.csv", "edf", env="preemptive", cpus=2, out=tmp_path / "tasks")
    for file, column in [
        ("batch/metrics.csv", "agent"),
        ("batch/groups.csv", "group"),
        ("batch/groups.csv", "agent"),
        ("batch/schedules/script.csv", "user_name"),
        ("batch/schedules/1+1.csv", "site_name"),
        ("batch/schedules/1+1.csv", "home_name"),
        ("tasks/schedules/edf.csv", "name"),
    ]:
        with (tmp_path / file).open(newline="") as lines:
            assert {row[column] for row in csv.DictReader(lines)} >= {"<script>", "'=1+1"}


def test_invalid_arguments_raise_input_error(log, tmp_path):
    comparison = queuegym.compare(log, "easy")
    report = queuegym.Report(comparison)
    for call, expected_message in [
        (lambda: report.save(log), "overwrite=True"),
        (lambda: report.save(tmp_path / "no" / "report.html"), "cannot be written"),
        (lambda: comparison.save(tmp_path), "not empty"),
        (lambda: report.gantt("eazy"), "Did you mean 'easy'"),
        (lambda: report.gantt("easy", 9, 3), "start must be less than end"),
        (lambda: report.gains("colour"), "width, length, user"),
        (lambda: queuegym.Report(comparison.baseline), "queuegym.compare"),
        (lambda: queuegym.compare(pd.DataFrame()), "load_workload"),
        (lambda: queuegym.compare(log, []), "list of names"),
        (lambda: queuegym.compare(log, {"easy": "sjf"}), "is reserved"),
    ]:
        with pytest.raises(queuegym.InputError, match=expected_message):
            call()
    assert log.read_text() == LOG

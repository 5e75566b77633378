"""The sacct, PBS, Batsim and table readers, on synthetic files."""

import gzip
import json
import re

import pandas as pd
import pytest

from queuegym import InputError, load_workload
from queuegym.io import text as text_io
from queuegym.workloads.formats import batsim, delimited, table
from queuegym.workloads.request_rules import DEFAULT_TIME_LIMIT

from log_samples import CPU_COUNT, FIRST_SUBMIT, FORMATS, SACCT_FIELDS, format_sacct, generate_jobs, write_sample

JOB_COLUMNS = ["job_id", "submit", "wait", "run", "request", "cpus"]
SACCT = "\n".join(format_sacct(generate_jobs(4))) + "\n"
EXPECTED = pd.DataFrame(generate_jobs(4))[JOB_COLUMNS]


@pytest.fixture
def load_lines(tmp_path):
    def load_lines(*lines, cpus=CPU_COUNT, **options):
        (tmp_path / "log").write_text("\n".join(lines), encoding="utf-8", newline="")
        return load_workload(tmp_path / "log", cpus, **options)

    return load_lines


def get_values(log, *names):
    return log.jobs[list(names)].to_numpy().tolist()


@pytest.mark.parametrize("log_format", FORMATS)
def test_every_format_gives_the_same_jobs(log_format, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_ROW_COUNT", 2)
    log = load_workload(write_sample(log_format, tmp_path / "log", 4), CPU_COUNT)
    pd.testing.assert_frame_equal(
        log.jobs[JOB_COLUMNS], EXPECTED.assign(wait=-1) if log_format == "batsim" else EXPECTED
    )
    if log_format not in ("swf", "batsim"):
        assert [log.names["user"][user] for user in log.jobs["user"]] == [f"user{job.user}" for job in generate_jobs(4)]
    assert ("user" in log.names) == (log_format not in ("swf", "batsim"))


def test_export_of_several_chunks_is_read_completely(tmp_path):
    log = load_workload(write_sample("sacct", tmp_path / "log", 6000), CPU_COUNT)
    pd.testing.assert_frame_equal(log.jobs[JOB_COLUMNS], pd.DataFrame(generate_jobs(6000))[JOB_COLUMNS])


def make_date_converter(date_format):
    return lambda text: re.sub(r"\d{4}-\S{14}", lambda date: pd.Timestamp(date[0]).strftime(date_format), text)


def align_columns(text):
    header, *rows = (" ".join(f"{cell:>20}" for cell in line.split("|")) for line in text.splitlines())
    return "\n".join([header, ("-" * 20 + " ") * (SACCT_FIELDS.count(",") + 1), *rows])


EXPORT_VARIANTS = {
    **{
        f"delimiter {delimiter!r}": lambda text, delimiter=delimiter: text.replace("|", delimiter)
        for delimiter in (",", ";", "\t", ", ", " ", "☃", "@@")
    },
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "trailing delimiter": lambda text: text.replace("\n", "|\n"),
    "quoted": lambda text: re.sub(r"[^|\n]+", r'"\g<0>"', text).replace("|", ","),
    "lower case header": lambda text: text.replace(
        SACCT_FIELDS.replace(",", "|"), SACCT_FIELDS.lower().replace(",", "|")
    ),
    "title": lambda text: "Jobs by user, start and end\nExported: 2024-02-01\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n||||\n"),
    "header repeated": lambda text: text + text.splitlines()[0],
    "aligned": align_columns,
    "day first": make_date_converter("%d/%m/%Y %H:%M:%S"),
    "month first": make_date_converter("%m/%d/%y %I:%M:%S %p"),
    "dots": make_date_converter("%d.%m.%Y %H:%M:%S"),
    "named month": make_date_converter("%d %b %Y %H:%M:%S"),
    "offset": make_date_converter("%Y-%m-%dT%H:%M:%S+0000"),
}


@pytest.mark.parametrize("transform", EXPORT_VARIANTS.values(), ids=EXPORT_VARIANTS)
def test_export_variant_gives_the_same_jobs(load_lines, transform):
    log = load_lines(transform(SACCT))
    pd.testing.assert_frame_equal(log.jobs[JOB_COLUMNS], EXPECTED)
    assert (log.summary.rows, log.names["partition"]) == (4, ("batch",))


def test_sacct_rows_are_parsed_dropped_or_counted_by_type(load_lines):
    day = "2024-01-15T08:00:0"
    log = load_lines(
        "JobID|State|Submit|Start|End|Elapsed|Timelimit|NCPUS",
        f"7|COMPLETED|{day}0|{day}5|2024-01-16T10:00:05|1-02:00:00|2-00:00:00|2K",
        f"7.batch|COMPLETED|{day}5|{day}5|2024-01-16T10:00:05|1-02:00:00||4",
        f"7.0|COMPLETED|{day}5|{day}5|2024-01-16T10:00:05|1-02:00:00||4",
        f"8_1|CANCELLED by 5|{day}1|{day}1|Unknown|01:30|UNLIMITED|1.17K",
        f"9+0|FAILED|{day}2|{day}3|{day}9|00:00:06|Partition_Limit|1",
        f"8_[2-9%2]|PENDING|{day}1|Unknown|Unknown|00:00:00|10:00|1",
        f"10|RUNNING|{day}3|{day}4|Unknown|00:20:00|01:00:00|1",
        f"11|CANCELLED by 5|{day}3|None|{day}4|00:00:00|01:00:00|0",
        f"7|COMPLETED|{day}0|{day}5|2024-01-16T10:00:05|1-02:00:00|2-00:00:00|2K",
        cpus=4096,
    )
    assert get_values(log, "job_id", "wait", "run", "request", "cpus") == [
        [7, 5, 93_600, 172_800, 2048],
        [12, 0, 90, DEFAULT_TIME_LIMIT, 1198],
        [13, 1, 6, DEFAULT_TIME_LIMIT, 1],
    ]
    assert (log.summary.rows, log.summary.non_job_records) == (7, {"a step of a job": 2})
    assert log.summary.dropped == {
        "not finished": 2,
        "never started": 1,
        "repeats an earlier row": 1,
    }
    assert log.summary.changed == {
        "size given with a rounded K or M suffix": 1,
        "renumbered, as its id is no plain number": 2,
        "request missing, so given the common limit": 2,
    }


def test_steps_are_detected_without_ids(load_lines):
    log = load_lines("User|Submit|Elapsed|Timelimit|NCPUS", "ann|5|00:01:00|00:02:00|2", "|6|00:01:00||2")
    assert log.summary.non_job_records == {"a step of a job": 1}


def test_float_ids_are_not_steps(load_lines):
    assert get_values(load_lines("job_id,submit,run,cpus", "7.0,0,5,1", "8.0,0,5,1"), "job_id") == [[7], [8]]


def test_duplicate_rows_outside_sacct_are_kept(load_lines):
    log = load_lines("job_id,submit,start,run,request,cpus", *["7,0,1,5,9,1"] * 2)
    assert (len(log), log.summary.changed) == (2, {"kept, though it equals an earlier row": 1})


def test_job_size_is_the_request_unless_mapped_to_the_allocation(load_lines):
    lines = "Submit|ElapsedRaw|TimelimitRaw|ReqCPUS|AllocCPUS", "5|70|2|1|64"
    log = load_lines(*lines)
    assert get_values(log, "run", "request", "cpus") == [[70, 120, 1]]
    assert log.summary.changed == {"held more processors than it requested": 1}
    assert get_values(load_lines(*lines, columns="cpus=AllocCPUS"), "cpus") == [[64]]


def test_free_text_may_contain_the_delimiter_or_a_quote(load_lines):
    other_cells = "2024-01-15T08:00:00|00:01:00|3"
    log = load_lines(
        "JobID|JobName|Submit|Elapsed|NCPUS|SubmitLine",
        f"1|a|b|{other_cells}|srun x",
        f'2|"a|{other_cells}|srun x',
        f'3|a|{other_cells}|sbatch --wrap "x | y"',
    )
    assert get_values(log, "submit", "run", "cpus") == [[FIRST_SUBMIT, 60, 3]] * 3


def test_headerless_file_is_read_with_a_column_list(load_lines):
    header, *rows = SACCT.replace("\n", "|more|\n").splitlines()
    for columns, lines in ((SACCT_FIELDS, rows), (SACCT_FIELDS.split(","), ["Jobs of 2024", header, *rows])):
        pd.testing.assert_frame_equal(load_lines(*lines, columns=columns).jobs[JOB_COLUMNS], EXPECTED)
    with pytest.raises(InputError, match="If it has no header, list its columns"):
        load_lines(*rows)


@pytest.mark.parametrize(
    "columns",
    [
        "submit=when, run=took (min), cpus=size, user=",
        {"submit": "When", "run": "took (min)", "cpus": "size", "user": None},
        {"when": "submit", "took (min)": "run", "size": "cpus", "user": ""},
    ],
)
def test_custom_headings_are_mapped_to_fields(load_lines, columns):
    frame = pd.DataFrame({"when": [5], "took": [1.5], "size": [3], "user": ["ann"]})
    for log in (load_lines(frame.to_csv(), columns=columns), load_workload(frame, 8, columns=columns)):
        assert get_values(log, "submit", "run", "cpus", "user") == [[5, 90, 3, -1]]


@pytest.mark.parametrize(
    ("heading", "cell", "seconds"),
    [
        ("run", "1 days 02:00:00", 93_600),
        ("run", "2-03", 183_600),
        ("run", "1.5h", 5400),
        ("run", "1 234,5", 1235),
        ("run", "1,234.5", 1235),
        ("run", "1.2E+03", 1200),
        ("Run time (h)", "1:30", 5400),
        ("runtime_min", "0.1", 6),
    ],
)
def test_duration_formats_are_parsed(load_lines, heading, cell, seconds):
    assert get_values(load_lines(f"submit;cpus;{heading}", f"0;1;{cell}"), "run") == [[seconds]]


def test_offsets_keep_wait_times_exact_across_daylight_saving_time(load_lines):
    log = load_lines("Submit|Start|Elapsed|NCPUS", "2024-03-31T01:59:00+0100|2024-03-31T03:01:00+0200|00:00:05|1")
    assert (get_values(log, "submit", "wait"), log.timezone) == ([[1_711_846_740, 120]], "Europe/Berlin")


def test_order_of_day_and_month_can_be_given(load_lines):
    lines = "submit,run,cpus", "01/02/1970 00:00,5,1"
    assert get_values(load_lines(*lines, columns="submit=submit (dmy)"), "submit") == [[31 * 86_400]]
    assert get_values(load_lines(*lines, columns="submit=submit (mdy)"), "submit") == [[86_400]]


def test_dataframe_may_have_datetime_and_timedelta_columns():
    submit = pd.to_datetime(["2024-01-15 09:00", None]).tz_localize("Europe/Oslo")
    frame = pd.DataFrame({"Submit": submit, "Start": submit + pd.Timedelta("7s"), "Elapsed": pd.Timedelta("2min")})
    log = load_workload(frame.assign(NCPUS=2, Account=pd.Categorical(["lab", None])), 8)
    assert get_values(log, "submit", "wait", "run") == [[FIRST_SUBMIT, 7, 120]]
    assert (log.timezone, log.names, log.summary.dropped) == ("Europe/Oslo", {"group": ("lab",)}, {"no submit time": 1})


def test_totals_row_is_not_a_job(load_lines):
    log = load_lines("id,submit,run,cpus", "1,0,5,1", "# a note", "2,4,5,1", "Total,4,10,2")
    assert (log.summary.dropped, log.summary.non_job_records) == ({}, {"a comment": 1, "a row of totals": 1})


def test_queues_and_partitions_are_ranked_by_name(load_lines):
    lines = "Submit|Elapsed|NCPUS|QOS|Partition", "1|5|1|low|cpu", "2|5|1|high|gpu", "3|5|1|HIGH|big"
    assert get_values(load_lines(*lines, queue_order=["High"]), "priority") == [[0], [1], [1]]
    log = load_lines(*lines, queue_order=["gpu", "cpu"])
    assert get_values(log, "priority") == [[1], [2], [0]]
    assert log[1:].names["partition"] == ("cpu", "gpu", "big")
    with pytest.raises(InputError, match=r"no queue fat. Its queues are: low, high. Its partitions are: cpu, gpu, big"):
        load_lines(*lines, queue_order=["gpu", "fat"])


def format_pbs_record(resources, record_type="E", job="1.head"):
    times = "ctime=1705305600 start=1705305610 end=1705305670"
    return f'01/15/2024 09:01:10;{record_type};{job};user=ann jobname="a start=5" {times} {resources}'


def test_pbs_job_size_is_computed_from_resource_attributes(load_lines):
    sizes = {
        "Resource_List.nodes=2:ppn=8:fast+big:ppn=2 Resource_List.ncpus=1": 18,
        "Resource_List.select=3:ncpus=4:mem=2gb+1:mem=1gb": 13,
        "Resource_List.procs=7": 7,
        "Resource_List.ncpus=48 exec_host=a/0*0": 48,
        "Resource_List.nodes=2 exec_host=a/0-3,8+b/1": 6,
        "exec_host=a/0*8+b/1*2": 10,
    }
    log = load_lines(*(format_pbs_record(resources, job=number) for number, resources in enumerate(sizes)))
    assert get_values(log, "cpus", "wait", "run") == [[size, 10, 60] for size in sizes.values()]
    assert log.timezone == "Etc/GMT-1"


def test_every_pbs_record_is_counted(load_lines):
    size = "Resource_List.ncpus=2 Resource_List.walltime=120:00:00"
    log = load_lines(
        "01/15/2024 09:00:00;Q;1.head;queue=batch",
        "01/15/2024 09:00:00;L;license;floating license hour:0 day:0",
        *(format_pbs_record(size, record_type) for record_type in "SReE"),
        format_pbs_record(size, job="2[].head"),
        format_pbs_record(size, job="2[1].head"),
        format_pbs_record(size, job="3.head").replace("start=1705305610", "start=0"),
        "truncated line",
    )
    assert get_values(log, "request") == [[432_000]] * 2
    assert log.summary.dropped == {"never started": 1, "not an accounting record": 1}
    assert log.summary.non_job_records == {
        "a record of another event than a job's end": 5,
        "the summary of a job array": 1,
    }


def format_batsim_workload(*names, **profiles):
    jobs = [{"id": f"w!{name}", "subtime": 0.5, "res": 2, "profile": name} for name in names]
    return json.dumps({"nb_res": 4, "jobs": jobs, "profiles": profiles})


def test_batsim_run_times_are_computed_from_profiles(load_lines):
    contents = format_batsim_workload(
        *"abc",
        a={"type": "DelayProfile", "delay": 2.5},
        b={"type": "composed", "repeat": 3, "seq": ["a", "a"]},
        c={"type": "parallel_homogeneous", "cpu": 1e9, "com": 0},
    )
    log = load_lines(contents, cpus=None)
    assert (log.cpus, get_values(log, "job_id", "submit", "run")) == (4, [[1, 1, 3], [2, 1, 15]])
    assert log.summary.dropped == {"its profile has no fixed run time": 1}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("Submit|ReqCPUS|Timelimit\n1|1|1", r"lacks the column run \(Elapsed, or both Start and End\)"),
        ("submit,run,cpu_hours,nodes\n1,1,1,1", "lacks the column cpus"),
        ("submit,run,cpus,Run\n1,1,1,2", "the column 'run' twice"),
        ("submit,run,cpus\n", "no job that can run.*no rows"),
        ("submit,run,cpus\n1,5,1\n\n2,soon,1", "line 4: run is 'soon', not a duration"),
        ("submit,run,cpus\n٣,5,1", "line 2: submit is '٣', not a number"),
        ("submit,run,cpus\n1,1:30,1", "line 2: .*hours or minutes"),
        ("submit;run;cpus\n1;1.234;1", "line 2: .*thousands or decimals"),
        ("submit;run;cpus\n1;1.5;1\n1;1,5;1", "line 3: .*one decimal separator"),
        ("submit,run,cpus\n01/02/2024 10:00,5,1", "line 2: .*the day or the month"),
        ("submit,run,cpus\n2024-01-01,5,1\n2024-02-30,5,1", "line 3: .*not a date"),
        ("submit,run,cpus\n2024-01-01 10:00+01:00,5,1\n2024-01-01 10:00,5,1", "line 3: .*no offset"),
        ("submit,run,cpus\n45306.375,5,1", "line 2: .*spreadsheet's serial date"),
        ("submit,run,cpus\n1705305600000,5,1", r"line 2: .*\(ms\)"),
        ("submit,run,cpus,time_limit\n1,3000,1,60", r"line 2: .*request=time_limit \(min\)"),
        ("submit,run,cpus\n1,5,1\n2,5", "line 3: the row has 2 cells for 3 columns"),
        ("submit,run,cpus,name\n1,5,000,1,a", "line 2: the row has 5 cells for 4 columns"),
        ('submit,run,cpus,name\n1,5,1,"a\n2,5,1,b', "line 2: a quoted cell does not end"),
        (format_pbs_record("Resource_List.ncpus=many"), "line 1: Resource_List.ncpus is 'many'"),
        ('{"jobs": [\n}', "line 2: this is not valid JSON"),
        ('{"jobs": []}', "lacks .* `profiles`"),
        ("[" * 100_000, "nested too deeply"),
        (format_batsim_workload("a"), "no profile 'a'"),
        (format_batsim_workload("a", a={"type": "sleep"}), "the type 'sleep' is unknown"),
        (format_batsim_workload("a", a={"type": "composed", "seq": ["a"]}), "contains itself"),
        ("PAR1\x15 and no more", "cannot be read as Parquet"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_or_ambiguous_file_raises_with_the_cause(load_lines, contents, message):
    with pytest.raises(InputError, match=f"log.*{message}"):
        load_lines(contents)


@pytest.mark.parametrize(
    ("contents", "columns", "message"),
    [
        (SACCT, "runn=Elapsed", "Did you mean 'run'"),
        (SACCT, "run=Took", "no column 'Took'"),
        (SACCT, "JobID,run=Elapsed", "mixes two forms"),
        (SACCT, SACCT_FIELDS + ",NNodes", "no rows with the 14 columns"),
        (format_pbs_record(""), "run=end", "Omit --columns"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_columns_argument_raises(load_lines, contents, columns, message):
    with pytest.raises(InputError, match=message):
        load_lines(contents, columns=columns)


@pytest.mark.parametrize(
    ("log_format", "module", "limit", "message"),
    [
        ("sacct", text_io, "MAX_BYTES", "larger than the limit"),
        ("sacct", delimited, "MAX_LOG_LINES", "more than the limit of 3 lines"),
        ("batsim", batsim, "MAX_JSON_BYTES", "larger than the limit"),
        ("parquet", table, "MAX_JOBS", "more than the limit of 3 rows"),
    ],
)
def test_file_above_a_size_limit_raises(tmp_path, monkeypatch, log_format, module, limit, message):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(InputError, match=message):
        load_workload(write_sample(log_format, tmp_path / "log", 4), CPU_COUNT)


@pytest.mark.parametrize(
    ("repeated_bytes", "message"),
    [(b"\n", "limit of 20,000,000 lines"), (b"1 ", "line 2: the line is longer than the limit")],
)
def test_decompression_bomb_is_rejected_before_parsing(tmp_path, repeated_bytes, message):
    (tmp_path / "log").write_bytes(gzip.compress(b"; MaxProcs: 8\n") + gzip.compress(repeated_bytes * 2**21) * 1024)
    with pytest.raises(InputError, match=message):
        load_workload(tmp_path / "log")


def test_directory_path_raises(tmp_path):
    with pytest.raises(InputError, match="is a directory"):
        load_workload(tmp_path)

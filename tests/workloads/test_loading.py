import gzip

import pandas as pd
import pytest

from queuegym import InputError, load_workload


def format_row(job_id, submit, run, cpus, request, allocated=-1, user=1, queue=-1, wait=-1):
    fields = [job_id, submit, wait, run, allocated, -1, -1, cpus, request, -1, 1, user, -1, -1, queue, -1, -1, -1]
    return " ".join(map(str, fields))


HEADER = ["; Computer: a test", "; MaxProcs: 8"]
ROWS = [format_row(1, 0, 100, 2, 200), format_row(2, 10, 50, 8, 60, user=2), format_row(3, 20, 5, 1, 900)]


@pytest.fixture
def load_file(tmp_path):
    def load_file(contents, name="log.swf", **options):
        if isinstance(contents, list):
            contents = "\n".join(contents) + "\n"
        path = tmp_path / name
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return load_workload(path, **options)

    return load_file


def test_loading_rules_drop_truncate_and_sort_jobs(load_file):
    log = load_file(
        [
            *HEADER,
            format_row(1, 50, 100, 2, 200),
            format_row(2, 50, 100, -1, 200, allocated=3),
            format_row(3, 10, 300, 1, 200),
            format_row(4, 60, 0, 1, 200),
            format_row(5, 60, 10, -1, 200),
            format_row(6, -1, 10, 1, 200),
            format_row(7, 60, 10, 9, 200),
            format_row(8, -1, -1, -1, -1),
        ]
    )
    assert log.jobs[["job_id", "submit", "run", "request", "cpus"]].to_numpy().tolist() == [
        [3, 10, 200, 200, 1],
        [1, 50, 100, 200, 2],
        [2, 50, 100, 200, 3],
    ]
    assert log.summary.rows == 8
    assert log.summary.dropped == {
        "no positive run time": 2,
        "no width": 1,
        "negative submit time": 1,
        "wider than the machine": 1,
    }
    assert log.summary.changed == {"ended at its request": 1, "moved into submit order": 1}
    assert not log.partly_clairvoyant


FILE_VARIANTS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "latin-1 comment": lambda text: b"; \xc5ke\n" + text.encode(),
    "empty rows": lambda text: text.replace("\n", "\n\n  \n,,,\n"),
    "no trailing newline": str.rstrip,
    "title": lambda text: "Jobs of May 2024\n" + text,
    "title that starts with a number": lambda text: "2024 jobs, all queues\n" + text,
    "lower case": str.lower,
    "partition sizes": lambda text: text.replace("MaxProcs: 8", "MaxProcs:\t8 (4 4)"),
    "only MaxNodes": lambda text: text.replace("MaxProcs", "MaxNodes"),
    "floats": lambda text: text.replace(" 100 ", " 100.0 "),
    **{
        f"separator {separator!r}": lambda text, separator=separator: "\n".join(
            HEADER + [line.replace(" ", separator) for line in ROWS]
        )
        for separator in ("\t", ",", ", ", ";", "|", "   ")
    },
    "column names": lambda text: "\n".join([*HEADER, "id submit wait run", *ROWS]),
    "more columns": lambda text: "\n".join(HEADER + [line + " {1,2} q_1d 1:ppn=4#excl" for line in ROWS]),
}


@pytest.mark.parametrize("make_variant", FILE_VARIANTS.values(), ids=FILE_VARIANTS)
def test_file_variants_load_to_the_same_jobs(load_file, make_variant):
    expected, actual = load_file(HEADER + ROWS), load_file(make_variant("\n".join(HEADER + ROWS) + "\n"))
    pd.testing.assert_frame_equal(actual.jobs, expected.jobs)
    assert (actual.cpus, actual.summary) == (expected.cpus, expected.summary)


def test_user_names_are_encoded_as_ids(load_file):
    log = load_file(HEADER + [format_row(1, 0, 5, 1, 9, user=user) for user in ("ann", "NA", -1, "ann")])
    assert log.jobs["user"].tolist() == [0, 1, -1, 0]
    assert log.names == {"user": ("ann", "NA")}
    assert load_file(HEADER + ROWS).names == {}


def test_partial_execution_records_are_not_counted_as_jobs(load_file):
    def format_part(job_id, status):
        return format_row(job_id, 0, 5, 1, 9).replace(" -1 1 1 ", f" -1 {status} 1 ")

    log = load_file(
        [*HEADER, format_part(1, 1), format_part(1, 2), format_part(1, 3), format_part(2, 2), format_part(2, 4)]
    )
    assert log.jobs["job_id"].tolist() == [1, 2]
    assert (log.summary.dropped, log.summary.non_job_records) == ({}, {"a part of a preempted job": 3})


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "contains no jobs"),
        (HEADER, "contains no jobs"),
        (gzip.compress("\n".join(HEADER + ROWS).encode(), mtime=0)[:-12], "truncated or corrupt"),
        (bytes(range(256)), "binary"),
        ([*HEADER, ROWS[0], "2 10 -1 50", ROWS[2]], "line 4: the row has fewer than the 18"),
        ([*HEADER, ROWS[0], ROWS[1] + ROWS[2]], "line 4: the row has 35 fields"),
        ([*HEADER, "2 10 -1 50"], "line 3: the row has fewer than the 18"),
        ([*HEADER, ROWS[0], format_row(2, 10, "soon", 1, 5)], r"line 4: field 4 \(run\) is 'soon'"),
        ([*HEADER, format_row("x", 10, 5, 1, 5)], r"line 3: field 1 \(job_id\) is 'x'"),
        ([*HEADER, ROWS[0], format_row(2, 10, "inf", 1, 5)], "line 4: field 4"),
        ([*HEADER, ROWS[0], format_row(2, 10**30, 5, 1, 5)], "line 4: the submit time exceeds"),
        ([*HEADER, format_row(1, 0, 5, 9, 5)], "no job that can run on 8 CPUs: 1 dropped as 'wider"),
        (["; MaxProcs: many", *ROWS], "MaxProcs as 'many'"),
        (ROWS, "--cpus N.*peak usage is 11 CPUs"),
    ],
)
def test_invalid_file_raises_with_the_cause(load_file, contents, message):
    with pytest.raises(InputError, match=f"log.swf.*{message}"):
        load_file(contents)


def test_machine_size_comes_from_the_argument_or_a_machines_file(load_file, tmp_path):
    assert load_file(HEADER + ROWS, cpus=4).summary.dropped == {"wider than the machine": 1}
    (tmp_path / "log.swf.machines").write_text("0\ta\t2\t4\t1\t99\n1\tb\t3\t1\t1\t99\n")
    assert load_file(ROWS).cpus == 11


def test_queue_order_sets_priorities(load_file):
    rows = HEADER + [format_row(1, 0, 5, 1, 9, queue=queue) for queue in (1, 2, 3)]
    assert load_file(rows).jobs["priority"].tolist() == [0, 0, 0]
    assert load_file(rows, queue_order=[3, 1]).jobs["priority"].tolist() == [1, 0, 2]
    with pytest.raises(InputError, match="no queue 7"):
        load_file(rows, queue_order=[7])


@pytest.mark.parametrize("priority", [2**31, 2**32 - 1])
def test_unsigned_32_bit_priority_is_preserved(load_file, priority):
    log = load_file(["submit,run,cpus,priority", "0,5,1,1", f"1,5,1,{priority}"], "log.csv", cpus=1)
    assert log.jobs["priority"].tolist() == [1, priority]


def test_suggested_size_ignores_a_brief_overlap_of_records(load_file):
    rows = [format_row(1, 100 * index, 100, 10, 100) for index in range(100)] + [format_row(2, 500, 50, 8, 100)] * 3
    with pytest.raises(InputError, match=r"suggests 10 CPUs\. Its brief peak of 34.*no start times"):
        load_file(rows)


def test_reloading_the_jobs_table_is_idempotent(load_file):
    log = load_file([*HEADER, *ROWS, format_row(4, 30, 5, 1, -1)])
    reloaded = load_workload(log.jobs, 8)
    pd.testing.assert_frame_equal(reloaded.jobs, log.jobs)

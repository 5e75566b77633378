"""The reader of task tables."""

import gzip
import itertools
import random

import pytest

from queuegym import InputError, check_queue, load_tasks
from queuegym.preemptive import table, table_file
from queuegym.preemptive.streams import load_source

TASKS = [(2, 5, 3), (1, 2, 4), (2, 1, 5)]
FUZZ_ITERATION_COUNT = 300


def get_task_values(stream):
    return list(stream.jobs[["cpus", "request", "limit"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ((3, 1, 1), "task 2 has width 3, so it is wider than the machine's 2"),
        ((1, -4, 1), "task 2 has a negative work, -4"),
        ((1, 1, -1), "task 2 has a negative waiting limit, -1"),
        ((0, 1, 1), "task 2 has width 0"),
        ((1, None, 1), "task 2 has no work"),
        ((1, 1, float("nan")), "task 2 has no waiting limit"),
        ((1, 1.5, 1), "task 2 has the work '1.5'"),
        ((1, 1, float("inf")), "task 2 has the waiting limit 'inf'"),
        ((1, 10**400, 1), "task 2 has a work over the limit"),
        ((1, 1), r"task 2 is \(1, 1\)"),
    ],
)
def test_error_names_the_invalid_task(task, message):
    with pytest.raises(InputError, match=message):
        check_queue(2, [(1, 1, 1), task])


@pytest.mark.parametrize(
    "text",
    [
        "width,work,limit\n2,5,3\n1,2,4\n2,1,5\n",
        "\ufeffWaiting limit, by task;;\r\n;;\r\nWidth;Work (s);Waiting limit\r\n2;5,0;3\r\n;;\r\n1;2;4\r\n2;1;5;\r\n",
        "\tLIMIT\tcpus\twork\tnote\n\t3\t2\t5\n\t4\t1\t2\tx, y\n\t5\t2\t1.00\t\n",
        "# a queue\nwidth  work  limit\n    2     5      3\n# more\n 1 2 4\n2 1 5",
        '"width", "work", "limit"\n"2", "5", "3"\n"1", "2", "4"\n"2", "1", "5"\n',
        'width,work,limit,note\n2,5,3,"two lines,\n1,1,1,of text"\n1,2,4\n2,1,5\n',
        "# width work limit\n2.00000e+00 5.00000e+00 3.00000e+00\n1 2 4\n2 1 0.5E1\n",
        "ticket,width,work,limit\n#7,2,5,3\n# 8,1,1,1\n#9,1,2,4\nticket,width,work,limit\n#10,2,1,5\n",
    ],
)
def test_table_variants_give_the_same_tasks(text, tmp_path):
    (tmp_path / "queue.txt").write_bytes(text.encode())
    assert get_task_values(load_source(tmp_path / "queue.txt", cpus=2)) == TASKS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,width,work,limit\na,1,1,1\n\nb,1,,1\n", "queue.csv, line 4: task b has no work"),
        ("width,work,limit\n1,1\n", "line 2: task 1 has no waiting limit"),
        ("width,work,limit\n1,1,000,5\n", "line 2 has 4 values for 3 columns"),
        ("width;work;limit\n1;5.000;5\n", "the work '5.000'"),
        ("width,work (min),limit\n1,1,1\n", "line 1: the header lacks the column work"),
        ("width,cpus,work,limit\n1,1,1,1\n", "gives width twice"),
        ("submit,width,work,limit\n0,1,1,1\n5,1,1,1\n", "different submit times"),
        ("submit (h),width,work,limit\n0,1,1,1\n", "Rename it to submit"),
        ("width,work,limit\n#N/A,1,1\n", "line 2: task 1 has the width '#N/A'"),
        ("1,1,1\nwidth,work,limit\n2,1,1\n", "line 1 looks like a task"),
        ('width,work,limit,note\n1,1,1,"open\n2,1,1,x\n', "line 2: a quoted cell does not end"),
        ("width work limit user\n1   5 17\n", "line 2 has 3 values for 4 columns"),
        ("1,1,1\n", "has no header"),
        ("", "has no header"),
    ],
)
def test_invalid_table_raises_with_the_cause(text, message, tmp_path):
    (tmp_path / "queue.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        check_queue(2, tmp_path / "queue.csv")


@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_LINES", "over 30 lines"), ("MAX_CHARACTERS", "over 30 characters"), ("MAX_LINE_LENGTH", "line 41 is over")],
)
def test_file_above_a_size_limit_is_rejected_before_parsing(limit, message, tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, limit, 30)
    (tmp_path / "tasks.gz").write_bytes(gzip.compress(b"width,work,limit\nbad,1,1" + b"\n" * 39 + b"1," * 20))
    with pytest.raises(InputError, match=message):
        load_tasks(tmp_path / "tasks.gz", 2)


def test_task_limit_applies_to_sequences_and_iterators(monkeypatch):
    monkeypatch.setattr(table, "MAX_TASKS", 30)
    for tasks in ([None] * 31, itertools.repeat((1, 1, 1))):
        with pytest.raises(InputError, match="over 30 tasks"):
            check_queue(2, tasks)


def generate_table(rng):
    """Return random tasks and the bytes of a file that contains them in a random dialect."""
    tasks = [(rng.randint(1, 8), rng.randint(1, 10 ** rng.randint(1, 11)), rng.randint(0, 999)) for _ in range(4)]
    order, delimiter = rng.sample(range(4), 4), rng.choice([",", ";", "\t", "|", " ", ", "])
    number_format = rng.choice(["{}", '"{}"', "{}.0", "+{}", "{:.15e}"])
    rows = [["Width", "work", "LIMIT", "name"]] + [[*map(number_format.format, task), "job"] for task in tasks]
    lines = [delimiter.join(row[column] for column in order) for row in rows]
    for _ in range(3):
        lines.insert(rng.randint(0, len(lines)), rng.choice(["", "# it's 1, 2, 3", "#", delimiter * 3]))
    return tasks, rng.choice(["\n", "\r\n", "\r"]).join(lines).encode()


def test_random_tables_are_parsed_and_mutations_stay_local(tmp_path):
    path, rejected_count = tmp_path / "tasks.txt", 0
    tokens = [b"", b"\0", b"\xff", b"\n", b"9" * 50, "²".encode(), *(bytes([byte]) for byte in b'"#,;|\t .-e7')]
    for seed in range(FUZZ_ITERATION_COUNT):
        rng = random.Random(seed)
        tasks, text = generate_table(rng)
        path.write_bytes(text)
        assert table.is_task_table(path)
        assert table.read_tasks(path, 8)[["width", "work", "limit"]].to_numpy().tolist() == list(map(list, tasks))

        index = rng.randrange(len(text))
        path.write_bytes(text[:index] + rng.choice(tokens) + text[index + rng.randint(0, 1) :])
        try:
            mutated_tasks = table.read_tasks(path, 8)[["width", "work", "limit"]].itertuples(index=False, name=None)
        except InputError:
            rejected_count += 1
        else:  # a mutation affects one task, or two if it replaces a line break
            assert len(set(tasks) - set(mutated_tasks)) <= 2, seed
    assert 0.2 < rejected_count / FUZZ_ITERATION_COUNT < 0.8


def test_totals_row_raises(tmp_path):
    (tmp_path / "tasks.csv").write_text("name,width,work,limit\na,1,5,3\nb,2,4,9\nTotal,3,9,12\n")
    with pytest.raises(InputError, match="line 4: 'Total' is not a task"):
        load_tasks(tmp_path / "tasks.csv", 4)

"""The reader of ETC files."""

import gzip
import random

import pandas as pd
import pytest

from queuegym import InputError, load_etc
from queuegym.mapping import loading

from helpers import assert_input_error, run_command

TIMES = [[1.5, 20], [3, 4], [0, 6]]

EQUIVALENT_FILES = {
    "Braun's format": "3 2\n1.5\n20\n3\n4\n0\n6\n",
    "Braun's format with a third number": "3 2 0\r\n1.5\r\n20\r\n3\r\n4\r\n0\r\n6",
    "Braun's format with decimal commas": "3 2\n1,5\n20,0\n3,0\n4,0\n0,0\n6,0\n",
    "machines named by their speeds": "task,10,25\na,1.5,20\nb,3,4\nc,0,6\n",
    "a title with the cell count of a header": "Times\n1.5 20\n3 4\n0 6\n",
    "the heading #": "#,a,b\n1,1.5,20\n2,3,4\n3,0,6\n",
    "a size line above full rows": "3 2 1\n1.5 20\n3 4\n0 6\n",
    "commas": "1.5,20\n3,4\n0,6\n",
    "spaces and a comment": "# times\n 1.5   20\n\n3 4\n0 6e0\n",
    "a title, names and empty rows": "Run 7, May 2024\n,,\ntask,node 1,node 2\na,1.5,20\n,,\nb,3,4\nc,0,6\n",
    "decimal commas": "\ufefffast;slow\n1,5;20\n3;4\n0;6\n",
    "quotes and trailing delimiters": '"1.5","20",\n"3","4",\n"0","6",\n',
    "names without a header": "t1 1.5 20\nt2 3 4\nt3 0 6\n",
    "numbered tasks": "Task ID,m1,m2\n7,1.5,20\n8,3,4\n12,0,6\n",
    "pandas": pd.DataFrame(TIMES).to_csv(),
    "pandas with tabs": pd.DataFrame(TIMES, columns=["a", "b"]).to_csv(sep="\t"),
    "pandas with tabs and numbers": pd.DataFrame(TIMES).to_csv(sep="\t"),
}

INVALID_FILES = {
    "3 2\n1\n2\n3\n4\n5\n": "ends at line 6 after 5 values, but line 1 declares 3 tasks on 2 machines",
    "1 2\n1\n2\n3\n": "line 4: too many values",
    "3 2\n": "line 1 may be",
    "2 2\n1\n-2\n3\n4\n": "line 3, column 1: -2 is negative",
    "2 2\n1\n2\nabc\n4\n": "line 4, column 1: 'abc' is not a number",
    "2 2\nabc\n2\n3\n4\n": "line 2, column 1: 'abc' is not a number",
    "1,2,3\n4,5\n6,7,8\n": "line 2: 2 values, where 3 were expected",
    "1.5,2\n4,5,6\n6,7,8\n": "line 1: 2 values, where 3 were expected",
    "a,b,c\n1,2\n4,5\n": "line 2: 2 values, where 3 were expected",
    "1,x,3\n4,5,6\n": "line 1, column 2: 'x' is not a number",
    "1,x\n4,5,6\n7,8,9\n": "line 1",
    "x,2,3\n4,5,6\n": "line 1, column 1: 'x' is not a number",
    ",2,7\n4,5,6\n": "line 1, column 1: the cell is empty",
    "1,2,3\n4,,6\n": "line 2, column 2: the cell is empty",
    "1,2\n3,nan\n": "line 2, column 2: 'nan' is not a number",
    "1;2\n3;1,234\n": "thousands or decimals",
    "1,2\n3,1e99\n": "above the limit",
    "1,2\n3,1e999\n": "above the limit",
    "1,2\n3,1_5\n": "'1_5' is not a number",
    "1,5\n#N/A,4\n3,6\n": "line 2, column 1: '#N/A' is not a number",
    "a,b,Deadline\n1,2,9\n": "line 1: 'Deadline' is not a machine",
    "a,b,task\n1,2,x\n1,2,Total\n": "line 3: 'Total' is not a task",
    "ETC matrix\n7 2 3\n4 5 6\n": "line 1: 2 names over 3 columns",
    "a,1,2\nb,3,4\n,4,6\n": "line 3: '' is not a task",
    "row,a\n1,7\n2,7\n3,7\n4,7\n5,7\n": "a machine or the tasks' numbers",
    "1,2,3,4,5\n9,8,7,6,5\n": "a task or the machines' numbers",
    "1,3\ninf,inf\n": "task 2 is inf on every machine",
    "a,1,2\nb,3,4\nTotal,4,6\n": "line 3: 'Total' is not a task",
    "2 2\n1 2\n3 4\n": "a task or the table's size",
    "0,1,2\n5,6,7\n": "a task or the machines' numbers",
    "1,7\n2,7\n3,7\n4,7\n5,7\n": "a machine or the tasks' numbers",
    "1\n2\n3\n": "no line with its size",
    "900000 4000\n1\n": "line 1: an instance cannot have 900,000 tasks",
    "": "contains no numbers",
    "a,b\n": "contains no numbers",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "times.txt"


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_file_variants_give_the_same_matrix(path, variant):
    path.write_bytes(EQUIVALENT_FILES[variant].encode())
    assert load_etc(path).etc.tolist() == TIMES


@pytest.mark.parametrize("text", INVALID_FILES)
def test_invalid_file_raises_with_the_location_and_cause(path, text):
    path.write_text(text)
    with pytest.raises(InputError, match=f"times.txt.*{INVALID_FILES[text]}"):
        load_etc(path)


def test_single_column_requires_machines_unless_it_has_a_braun_file_name(path):
    path.write_bytes(gzip.compress(b"1.5\n20\n3\n4\n0\n6\n"))
    assert load_etc(path, machines=2).etc.tolist() == TIMES
    with pytest.raises(InputError, match="do not fill rows of 4"):
        load_etc(path, machines=4)
    path.with_name("u_s_hilo.0").write_text("1\n" * 8192)
    assert load_etc(path.with_name("u_s_hilo.0")).etc.shape == (512, 16)


@pytest.mark.parametrize(
    ("token", "repeat_count", "message"),
    [
        (b"1", 10**6, "line 1 has over 250,000 characters"),
        (b"1,", 5000, "line 1: more than 4,096 machines"),
        (b"7,2\n", 2 * 10**6, "limit of 1,010,000 lines"),
        (b"7\n", 5 * 10**6, "limit of 2,010,000 lines"),
    ],
    ids=["line", "machines", "tasks", "column"],
)
def test_file_above_a_size_limit_is_rejected_before_parsing(path, monkeypatch, token, repeat_count, message):
    monkeypatch.delattr(loading, "parse_times")
    path.write_bytes(gzip.compress(token * repeat_count, 1))
    with pytest.raises(InputError, match=message):
        load_etc(path, machines=2)


def try_load_etc(path, content):
    """Return the matrix, or None if loading raises a one-line InputError that names the file."""
    path.write_bytes(content)
    try:
        return load_etc(path).etc
    except InputError as error:
        message = str(error)
    assert path.name in message
    assert "\n" not in message
    return None


def test_mutated_files_load_or_raise_input_error(path):
    rng, outcomes = random.Random(0), []
    tokens = [*(bytes([byte]) for byte in b'09,;|\t \n\r"#.-e\0\xff'), b"inf", b"nan", b"task", "²".encode(), b"9" * 30]
    for _ in range(1500):
        content = rng.choice([*EQUIVALENT_FILES.values(), *INVALID_FILES]).encode()
        content = bytearray(gzip.compress(content, mtime=0) if rng.random() < 0.1 else content)
        for _ in range(rng.randint(1, 4)):
            index = rng.randint(0, len(content))
            content[index : index + rng.randint(0, 3)] = rng.choice(tokens) * rng.randint(0, 2)
        outcomes.append(try_load_etc(path, content) is None)
    assert 100 < sum(outcomes) < 1400


def test_random_table_round_trips_and_an_invalid_cell_raises(path):
    rng = random.Random(0)
    for _ in range(500):
        task_count, machine_count, delimiter = rng.randint(3, 70), rng.randint(2, 6), rng.choice(",;|\t ")
        table = [[rng.uniform(0, 10 ** rng.randint(-6, 9)) for _ in range(machine_count)] for _ in range(task_count)]
        has_names, has_header = rng.randint(0, 1), rng.randint(0, 1)
        rows = [["task"] * has_names + [f"m{machine}" for machine in range(machine_count)]] * has_header
        rows += [[f"t{task}"] * has_names + list(map(repr, times)) for task, times in enumerate(table)]
        assert try_load_etc(path, "\n".join(map(delimiter.join, rows)).encode()).tolist() == table
        invalid_cell = rng.choice(["", "-1", "x", "nan", "#REF!", "1e999", "1.2.3", f"1{delimiter}2"])
        rng.choice(rows[has_header:])[has_names + rng.randrange(machine_count)] = invalid_cell
        assert try_load_etc(path, "\n".join(map(delimiter.join, rows)).encode()) is None, rows[:3]


def test_compare_command_reports_an_invalid_table(path):
    path.write_text("1,2\n3,-4\n")
    assert_input_error(run_command("compare", path, "--env", "mapping"), "line 2, column 2", "negative")


@pytest.mark.parametrize("text", ["a,b,id\n1,2,9\n3,4,8\n", "task,a,b,notes\nx,1,2,checked\ny,3,4,\n"])
def test_names_and_notes_may_be_in_any_column(tmp_path, text):
    (tmp_path / "etc.csv").write_text(text)
    assert load_etc(tmp_path / "etc.csv").etc.tolist() == [[1, 2], [3, 4]]

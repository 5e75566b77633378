"""The shared reader of delimited text tables."""

import pytest

from queuegym import InputError
from queuegym.io.table import WHITESPACE, detect_delimiter, find_header, read_lines, read_rows, split_line


def count_known_columns(header):
    return len({"node", "cpus"} & set(header.cells))


@pytest.fixture
def read_table(tmp_path):
    def read_table(text):
        path = tmp_path / "nodes.txt"
        path.write_text(text, encoding="utf-8", newline="")
        header = find_header(read_lines(path), count_known_columns)
        return header, list(read_rows(path, header))

    return read_table


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|", " ", "@@"])
def test_header_and_rows_are_found_below_a_title(read_table, delimiter):
    text = "\ufeffcpus by host\r\n\r\nnode,cpus,rack\r\na,4,x\r\n,,\r\n# comment\r\nnode,cpus,rack\r\n#7,8,y\r\n"
    header, rows = read_table(text.replace(",", delimiter))
    assert (header.line_number, header.delimiter, header.cells) == (3, delimiter, ["node", "cpus", "rack"])
    assert rows == [(4, ["a", "4", "x"]), (8, ["#7", "8", "y"])]


@pytest.mark.parametrize("first_line", ["cpus by node", "#,node,cpus"])
def test_header_takes_precedence_over_a_title_or_comment_with_equal_score(read_table, first_line):
    header, _ = read_table(f"{first_line}\nnode,cpus\na,4\n")
    assert header.line_number == 2


def test_header_below_min_score_is_not_returned():
    lines = [(1, "node,memory")]
    assert find_header(lines, count_known_columns).cells == ["node", "memory"]
    assert find_header(lines, count_known_columns, min_score=2) is None
    assert find_header([], count_known_columns) is None


def test_quoted_cell_may_contain_delimiters_and_line_breaks(read_table):
    _, rows = read_table('node,cpus\n"a,\nb",4\nc,8\n')
    assert rows == [(2, ["a,b", "4"]), (4, ["c", "8"])]


def test_unclosed_quote_raises_with_the_line_number(read_table):
    with pytest.raises(InputError, match=r"nodes\.txt, line 3: a quoted cell does not end"):
        read_table('node,cpus\na,4\n"b,8\nc,8\n')


def test_no_break_space_is_not_a_delimiter(read_table):
    assert read_table("node cpus\nbig\xa0node 4\n")[1] == [(2, ["big\xa0node", "4"])]


def test_split_line_accepts_invalid_quoting():
    assert split_line('"Big" cluster, 2024', ",") == ["Big cluster", "2024"]


@pytest.mark.parametrize(
    ("lines", "expected"), [(["1,5;2", "3,5;4"], ";"), (["a; b", "1,2", "3,4"], ","), (["a, b", "1 2"], WHITESPACE)]
)
def test_headerless_table_uses_the_delimiter_that_occurs_in_most_lines(lines, expected):
    assert detect_delimiter(lines) == expected

import pytest

from fuzzing import PARSERS, Fuzzer


@pytest.mark.parametrize("parser", PARSERS)
def test_corrupted_file_loads_as_valid_data_or_raises_input_error(parser, tmp_path):
    fuzzer = Fuzzer(parser, tmp_path, seed=0)
    assert {fuzzer.run_iteration() for _ in range(30)} == {True, False}

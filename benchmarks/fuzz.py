"""Fuzz each parser for a given CPU time, and save the files that cause an exception, a wrong result or a timeout.

usage: python benchmarks/fuzz.py [PARSER ...] [--seconds 60] [--seed 0]
"""

import argparse
import faulthandler
import shutil
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from fuzzing import PARSERS, Fuzzer

TIMEOUT_SECONDS = 30


def fuzz_parser(parser, seconds, seed, directory):
    """Return the number of distinct source lines at which `parser` raised an unexpected exception."""
    fuzzer, error_locations, file_count, loaded_count = Fuzzer(parser, directory, seed), set(), 0, 0
    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        file_count += 1
        faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
        try:
            loaded_count += fuzzer.run_iteration()
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame[0]]
            if (location := f"{frames[-1].filename}:{frames[-1].lineno}") not in error_locations:
                error_locations.add(location)
                saved_path = shutil.copy(fuzzer.path, directory / f"{parser}-{file_count}")
                print(f"  {saved_path}: {error!r:.200} at {location}")
    faulthandler.cancel_dump_traceback_later()
    counts = f"{file_count:9,} files {loaded_count:9,} loaded {len(error_locations):3} errors"
    print(f"{parser:12}{seconds:6.0f} s {counts}", flush=True)
    return len(error_locations)


def main():
    argument_parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    argument_parser.add_argument(
        "parsers", nargs="*", metavar="PARSER", help=f"any of {', '.join(PARSERS)}; by default all"
    )
    argument_parser.add_argument("--seconds", type=float, default=60)
    argument_parser.add_argument("--seed", type=int, default=0)
    arguments = argument_parser.parse_args()
    if unknown_names := set(arguments.parsers) - set(PARSERS):
        argument_parser.error(f"unknown PARSER: {', '.join(unknown_names)}")
    warnings.simplefilter("error")
    directory = Path(tempfile.mkdtemp(prefix="queuegym-fuzz-"))
    if sum(
        fuzz_parser(parser, arguments.seconds, arguments.seed, directory) for parser in arguments.parsers or PARSERS
    ):
        sys.exit(1)
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()

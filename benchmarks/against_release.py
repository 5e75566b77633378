"""Compare the headline speeds of this version and another installed version, interleaved in one run.

usage: python benchmarks/against_release.py DIRECTORY [--rounds 5]

DIRECTORY contains the other `queuegym` package, as after `pip install --no-deps --target DIRECTORY ...`. Each version
runs in its own process, one measurement at a time, through the public API only. A ratio above 1 means that this
version is faster.
"""

import argparse
import os
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import queuegym

from common import load_headline_workload, measure_replay_rate
from stepping import ENV_IDS, measure_single_rate, measure_vector_rate


def make_measurements():
    """Return a mapping from label to a function that returns jobs or steps per second."""
    workload = load_headline_workload()
    measurements = {
        f"simulate, {agent}": partial(measure_replay_rate, workload, agent) for agent in ("easy", "conservative")
    }
    for env_id in ENV_IDS:
        options = {"workload": workload} if "Cluster" in env_id else {}
        measurements[f"env.step, {env_id}"] = partial(measure_single_rate, env_id, 30_000, **options)
        measurements[f"256 vector envs, {env_id}"] = partial(measure_vector_rate, env_id, step_count=1100, **options)
    return measurements


def serve_measurements():
    """Print the package's directory, then the rate for each label that is read from stdin."""
    measurements = make_measurements()
    print(Path(queuegym.__file__).parent, flush=True)
    for label in sys.stdin:
        print(measurements[label.strip()](), flush=True)


def start_worker(package_parent):
    search_path = os.pathsep.join(filter(None, [str(package_parent), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, __file__, "--worker", package_parent],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": search_path},
    )


def read_reply(worker):
    return worker.stdout.readline().strip() or sys.exit(f"A worker exited with status {worker.wait()}.")


def request_rate(worker, label):
    print(label, file=worker.stdin, flush=True)
    return float(read_reply(worker))


def compare_versions(other_directory, round_count):
    with ExitStack() as stack:
        directories = (Path(queuegym.__file__).parents[1], other_directory)
        workers = [stack.enter_context(start_worker(directory)) for directory in directories]
        print("this version: {}\nother version: {}".format(*map(read_reply, workers)))
        print(f"{f'Per second, best of {round_count}':42}{'this':>12}{'other':>12}{'ratio':>7}")
        for label in make_measurements():
            rates = {worker: [] for worker in workers}
            for round_index in range(round_count):
                for worker in reversed(workers) if round_index % 2 else workers:
                    rates[worker].append(request_rate(worker, label))
            this_rate, other_rate = map(max, rates.values())
            print(f"{label:42}{this_rate:12,.0f}{other_rate:12,.0f}{this_rate / other_rate:7.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("directory", type=Path, help="the directory that contains the other queuegym package")
    parser.add_argument("--rounds", type=int, default=5, help="measurements per version and row")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not (arguments.directory / "queuegym" / "__init__.py").is_file():
        parser.error(f"directory must contain a queuegym package, got {arguments.directory}")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {arguments.rounds}")
    if arguments.worker:
        serve_measurements()
    else:
        compare_versions(arguments.directory.resolve(), arguments.rounds)


if __name__ == "__main__":
    main()

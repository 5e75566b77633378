import os
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import pytest

DATA_DIRECTORY = Path(os.environ.get("QUEUEGYM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

# Patterns of test paths, in execution order. `--dist loadfile` assigns files to workers in this order.
FILE_ORDER = (
    # One worker compiles the batch simulator here.
    "evaluation/test_every_agent.py",
    # Meanwhile the other runs tests that do not need it, instead of compiling it a second time.
    "*mapping*",
    "*preemptive*",
    "workloads/formats/*",
    "io/*",
    "jit/*",
    # The slowest files start next, so that the workers finish at about the same time.
    "envs/test_every_env.py",
    "sweep/*",
    "package/*",
    "agents/*",
    "baselines/test_oracle_schedules.py",
    "scripts/*",
    "*",
)


@pytest.fixture(scope="session")
def data_directory():
    """Return the directory of third-party logs and expected results, or skip the test."""
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("the real logs are absent; set QUEUEGYM_TEST_DATA to their directory")
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def load_real_log(data_directory):
    """Return a memoized function that loads an archive log by name, such as KTH-SP2."""
    import queuegym

    @cache
    def load_log(name):
        return queuegym.load_workload(next((data_directory / "swf").glob(f"{name}*.swf.gz")))

    return load_log


def pytest_collection_modifyitems(items):
    """Sort the tests by the first pattern of `FILE_ORDER` that matches their file."""

    def get_rank(item):
        path = os.path.relpath(item.path, Path(__file__).parent)
        return next(rank for rank, pattern in enumerate(FILE_ORDER) if fnmatch(path, pattern))

    items.sort(key=get_rank)

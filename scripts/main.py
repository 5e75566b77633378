"""The `queuegym` command. Subcommands defer their heavy imports until they run, so that `--help` is fast."""

from queuegym.scripts.benchmark import benchmark
from queuegym.scripts.check_queue import check_queue
from queuegym.scripts.compare import compare
from queuegym.scripts.console import run_cli
from queuegym.scripts.convert import convert
from queuegym.scripts.forecast import forecast
from queuegym.scripts.inspection import inspect
from queuegym.scripts.list_agents import agents
from queuegym.scripts.reproduce import reproduce
from queuegym.scripts.sweep import sweep
from queuegym.scripts.train import train

COMMANDS = (
    compare,
    train,
    inspect,
    convert,
    forecast,
    agents,
    benchmark,
    reproduce,
    check_queue,
    sweep,
)


def main() -> None:
    run_cli(*COMMANDS, description="Train and compare job schedulers on cluster logs.")


if __name__ == "__main__":
    main()

"""Task execution on a local or remote Dask cluster."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import dask.config
from distributed import Client, Future, KilledWorker, LocalCluster, as_completed

from queuegym.errors import InputError
from queuegym.sweep.digest import compute_package_digest
from queuegym.sweep.payloads import SerializedProblem
from queuegym.sweep.tasks import Failure, SweepTask, TrainingTask, run_task

LOOPBACK_ADDRESS = "127.0.0.1"


class WorkerPool(ExitStack):
    """A context manager that submits tasks to Dask and yields their outcomes in order of completion."""

    def __init__(self, scheduler: str | None, worker_count: int) -> None:
        """Connect to the address `scheduler`, or start `worker_count` local workers if it is None."""
        super().__init__()
        with ExitStack() as stack:
            # Problems are embedded in the task graph, because scattered data is lost when its worker exits.
            stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}))
            client = (
                _connect_client(scheduler)
                if scheduler
                else Client(stack.enter_context(_start_local_cluster(worker_count)))
            )
            self._client = stack.enter_context(client)
            self.push(stack.pop_all())
        self._problem_futures: dict[str, Future[SerializedProblem]] = {}
        self._completed_futures = as_completed(loop=self._client.loop, with_results=True, raise_errors=False)

    def submit(self, key: str, task: SweepTask, serialized_problem: SerializedProblem) -> None:
        if serialized_problem.key not in self._problem_futures:
            self._problem_futures[serialized_problem.key] = self._client.submit(
                SerializedProblem,
                serialized_problem.key,
                serialized_problem.content,
                key=f"log-{serialized_problem.key}",
            )
        # The key is deterministic, so a restarted client reattaches to tasks that are still running.
        future = self._client.submit(
            run_task,
            task,
            self._problem_futures[serialized_problem.key],
            compute_package_digest(),
            key=f"{type(task).__name__.lower()}-{key}",
            priority=isinstance(task, TrainingTask),
        )
        self._completed_futures.add(future)

    def iterate_outcomes(self) -> Iterator[tuple[str, Any]]:
        """Yield the key and the result or `Failure` of each task, including tasks submitted during the iteration."""
        for future, outcome in self._completed_futures:
            if future.status == "cancelled":
                raise InputError(
                    "Lost the connection to the Dask scheduler. Completed results are saved; rerun to resume."
                )
            key = future.key.partition("-")[2]
            yield key, _make_failure(outcome[1]) if future.status == "error" else outcome
            future.release()


def _make_failure(error: BaseException) -> Failure:
    if isinstance(error, KilledWorker):
        return Failure("The worker died on every attempt to run the task.", str(error))
    return Failure.from_exception(error)


def _start_local_cluster(worker_count: int) -> LocalCluster:
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        memory_limit=0,  # by default, each worker is killed above an equal share of the memory
        host=LOOPBACK_ADDRESS,
        dashboard_address=None,
        scheduler_kwargs={
            "dashboard_address": f"{LOOPBACK_ADDRESS}:0"
        },  # the health endpoints listen here even without a dashboard
        silence_logs=logging.ERROR,
    )


def _connect_client(address: str) -> Client:
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot connect to a Dask scheduler at {address} ({error}). "
            "Give the address that `dask scheduler` printed."
        ) from None
    if not client.nthreads():
        logging.getLogger("queuegym").info("The scheduler has no workers yet. The sweep starts when a worker connects.")
    return client

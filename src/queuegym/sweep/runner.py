"""Execution of a sweep's missing tasks, and its table of results."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from dask.system import CPU_COUNT

from queuegym.io.output import write_atomically, write_csv
from queuegym.sweep.cells import Cell
from queuegym.sweep.digest import compute_digest, compute_package_digest
from queuegym.sweep.store import FORMAT_VERSION, Store
from queuegym.sweep.summary import build_summary
from queuegym.sweep.tasks import Failure, Metrics, SweepTask, TrainingTask
from queuegym.sweep.workers import WorkerPool

TABLE_FILE = "table.csv"
SUMMARY_FILE = "summary.csv"
FAILURES_FILE = "failures.txt"


class Sweep:
    """The execution state of `cells`. Cells whose tasks have the same key share one task."""

    def __init__(self, cells: Sequence[Cell], store: Store) -> None:
        self._cells, self._store = cells, store
        self._outcomes: dict[Cell, Metrics | Failure] = {}
        self._cells_by_task_key: defaultdict[str, list[Cell]] = defaultdict(list)  # unfinished cells only
        self._unsubmitted_tasks = list(self._resolve_cells(cells))

    @property
    def finished_count(self) -> int:
        return len(self._outcomes)

    @property
    def failures(self) -> dict[str, Failure]:
        """The failures, keyed by a description of the cell."""
        return {
            "{agent} on {log}, load {load}, seed {seed}".format(**cell.labels): outcome
            for cell in self._cells
            if isinstance(outcome := self._outcomes.get(cell), Failure)
        }

    def run(
        self,
        scheduler: str | None = None,
        workers: int | None = None,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        """Run the missing tasks and store each result on completion. Failures are not stored, so reruns retry them."""
        if not self._unsubmitted_tasks:
            return
        with WorkerPool(scheduler, min(workers or CPU_COUNT, len(self._unsubmitted_tasks))) as pool:
            for key, task, cell in self._unsubmitted_tasks:
                pool.submit(key, task, cell.problem)
            training_keys = {key for key, task, _ in self._unsubmitted_tasks if isinstance(task, TrainingTask)}
            self._unsubmitted_tasks = []
            for key, outcome in pool.iterate_outcomes():
                cells = self._cells_by_task_key.pop(key)
                if isinstance(outcome, Failure):
                    self._outcomes |= dict.fromkeys(cells, outcome)
                    cells = []
                elif key in training_keys:
                    self._store.save_agent(key, outcome)
                else:
                    self._store.save_metrics(key, outcome, cells[0].labels)
                for next_key, task, cell in self._resolve_cells(cells):
                    pool.submit(next_key, task, cell.problem)
                on_progress()

    def build_table(self) -> pd.DataFrame:
        """Return one row per cell, in plan order. `error` is empty unless the cell failed."""
        table = pd.DataFrame([self._build_row(cell) for cell in self._cells])
        for name in ("agent_folder", "error"):
            table[name] = table.pop(name)
        return table

    def build_summary(self) -> pd.DataFrame:
        """Return one row per log, agent and load, with the mean and standard deviation of each metric over seeds."""
        return build_summary(self.build_table(), self._cells)

    def save(self) -> None:
        write_csv(self.build_summary(), self._store.directory / SUMMARY_FILE)
        write_csv(self.build_table(), self._store.directory / TABLE_FILE)
        path = self._store.directory / FAILURES_FILE
        path.unlink(missing_ok=True)
        if failures := self.failures:
            reports = (f"{cell}: {failure.message}\n{failure.details}\n" for cell, failure in failures.items())
            with write_atomically(path) as temporary_path:
                temporary_path.write_text("".join(reports), encoding="utf-8")

    def _resolve_cells(self, cells: Iterable[Cell]) -> Iterator[tuple[str, SweepTask, Cell]]:
        """Record the stored results of `cells`, and yield the next task of each other cell unless it is pending."""
        for cell in cells:
            task: SweepTask = cell.evaluation
            if cell.training:
                # The evaluation's key covers the weights, so its result always matches the stored agent.
                agent = self._store.load_agent(_compute_key(cell.training, cell))
                task = cell.training if agent is None else replace(cell.evaluation, agent=agent)
            key = _compute_key(task, cell)
            if (metrics := self._store.load_metrics(key)) is not None:
                self._outcomes[cell] = metrics
                continue
            self._cells_by_task_key[key].append(cell)
            if len(self._cells_by_task_key[key]) == 1:
                yield key, task, cell

    def _build_row(self, cell: Cell) -> dict[str, Any]:
        outcome = self._outcomes[cell]
        if isinstance(outcome, Failure):
            return {**cell.labels, "agent_folder": "", "error": outcome.message}
        directory = self._store.get_agent_directory(_compute_key(cell.training, cell)) if cell.training else None
        relative_path = directory.relative_to(self._store.directory).as_posix() if directory else ""
        return {**cell.labels, **outcome, "agent_folder": relative_path, "error": ""}


def _compute_key(task: SweepTask, cell: Cell) -> str:
    return compute_digest(FORMAT_VERSION, compute_package_digest(), cell.problem.key, task)

"""`Comparison`: the results of several agents on one problem, and the files that store them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from queuegym.batch.result import BatchResult
from queuegym.evaluation.problem_spec import Problem, ProblemSpec
from queuegym.io.output import create_output_directory, write_csv, write_json
from queuegym.protocols import Result
from queuegym.workloads.workload import GridWorkload

FORMAT_VERSION = 2


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`.

    Attributes:
        problem: The workload or split that was replayed, or that the episodes were sampled from.
        notes: Warnings to print with the results.
        episode_results: Each row's results, by episode: the requested agents, then the controls, then the site's
            recorded schedule. Without `episodes`, each row has one result.
        metrics: Each row's metrics, with its ratio to the baseline.
        baseline_results: The baseline's results, by episode, also if it has no row.
        ranks: The requested agents' ranks from 1, best first.
        controls: The names of the `random` rows that were added.
        site_row: The name of the row with the site's recorded schedule, if there is one.
        site_notes: The limitations of that row, or the reason for its absence.
    """

    problem_spec: ProblemSpec
    problem: Problem
    notes: list[str]
    episode_results: dict[str, list[Result]]
    metrics: dict[str, dict[str, Any]]
    baseline_results: list[Result]
    ranks: dict[str, int]
    controls: list[str]
    site_row: str | None
    site_notes: list[str]

    @property
    def results(self) -> dict[str, Result]:
        """Each row's result. With several episodes, that of the first."""
        return {name: results[0] for name, results in self.episode_results.items()}

    @property
    def baseline(self) -> Result:
        """The baseline's result. With several episodes, that of the first."""
        return self.baseline_results[0]

    @property
    def episode_count(self) -> int:
        """The number of episodes that each agent ran."""
        return len(self.baseline_results)

    @property
    def episode_table(self) -> pd.DataFrame:
        """The metrics of each episode, indexed by agent and episode. An episode's number is its seed."""
        tables = {
            name: pd.DataFrame([result.metrics for result in results]) for name, results in self.episode_results.items()
        }
        return pd.concat(tables, names=["agent", "episode"])

    @property
    def title(self) -> str:
        """A one-line description of `problem`."""
        description = self.problem_spec.describe(self.problem)
        return description if self.episode_count == 1 else f"{self.episode_count:,} episodes of {description}"

    @property
    def table(self) -> pd.DataFrame:
        """`metrics` as a DataFrame, with one row per agent."""
        return pd.DataFrame.from_dict(self.metrics, orient="index").rename_axis("agent")

    def __repr__(self) -> str:
        return f"<{', '.join(self.results)} on {self.title}>"

    def build_named_jobs(self, result: Result) -> pd.DataFrame:
        """Return `result.jobs` with a name column for each numeric user or site column that has names."""
        jobs, name_columns = result.jobs, {}
        if isinstance(result, BatchResult):
            names = dict(result.workload.names)
            if isinstance(result.workload, GridWorkload):
                names["site"] = names["home"] = [site.name for site in result.sites]
            for column in (column for column in names if column in jobs):
                name_columns[f"{column}_name"] = jobs[column].map(dict(enumerate(names[column]))).fillna("").astype(str)
        return jobs.assign(**name_columns)

    def save(self, directory: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write `results.json`, `metrics.csv`, one schedule per row and, with several episodes, `episodes.csv`.

        Args:
            directory: The output directory.
            overwrite: Whether `directory` may contain files.

        Raises:
            InputError: `directory` is not empty, or is not writable.
        """
        directory, files = Path(directory), dict[str, str]()
        create_output_directory(directory, overwrite)
        create_output_directory(directory / "schedules", overwrite)
        for name, results in self.episode_results.items():
            stem = re.sub(r"[^\w+-]+", "_", name).strip("_").lower()[-100:] or "agent"
            while f"schedules/{stem}.csv" in files.values():
                stem += "_"
            files[name] = f"schedules/{stem}.csv"
            label: dict[str, Any] = {"partly_clairvoyant": True} if "partly_clairvoyant" in self.metrics[name] else {}
            jobs = self._concatenate_episodes([self.build_named_jobs(result) for result in results])
            write_csv(jobs.assign(**label), directory / files[name])
        write_csv(self.table.reset_index(), directory / "metrics.csv")
        if self.episode_count > 1:
            write_csv(self.episode_table.reset_index(), directory / "episodes.csv")
        if isinstance(self.problem, GridWorkload):
            sites = {
                name: self._concatenate_episodes(
                    [result.site_metrics for result in results if isinstance(result, BatchResult)]
                )
                for name, results in self.episode_results.items()
            }
            write_csv(pd.concat(sites, names=["agent"]).reset_index(), directory / "sites.csv")
        summary = {
            "format_version": FORMAT_VERSION,
            "env": self.problem_spec.env_id,
            "title": self.title,
            "episodes": self.episode_count,
            "notes": self.notes + self.site_notes,
            "metrics": self.metrics,
            "ranks": self.ranks,
            "controls": self.controls,
            "site_row": self.site_row,
            "schedules": files,
        }
        write_json(summary, directory / "results.json")

    @staticmethod
    def _concatenate_episodes(tables: list[pd.DataFrame]) -> pd.DataFrame:
        """Concatenate one table per episode. If there are several, add the column `episode`."""
        return tables[0] if len(tables) == 1 else pd.concat(dict(enumerate(tables)), names=["episode"]).reset_index(0)

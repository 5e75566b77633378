"""The configuration and result types of experiments."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from queuegym.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Verdict(StrEnum):
    HOLDS = "holds"
    DOES_NOT_HOLD = "does not hold"
    CANNOT_BE_TESTED = "cannot be tested"

    @classmethod
    def from_bool(cls, holds: object) -> Verdict:
        return cls.HOLDS if holds else cls.DOES_NOT_HOLD


@dataclass(frozen=True)
class Claim:
    text: str  # the paper's claim
    verdict: Verdict
    reason: str  # the measured values that determine the verdict


@dataclass
class ExperimentResult:
    claims: list[Claim] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # published and measured values, by title
    figures: dict[str, Callable[[], Figure]] = field(default_factory=dict)  # plot functions, by file stem
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ExperimentConfig:
    logs: Path | None = None  # the directory of real logs and instances; None to generate them
    quick: bool = False  # use small inputs, for which the verdicts are unreliable
    on_progress: Callable[[int, int], None] = lambda completed_count, total: None

    def find_log(self, pattern: str) -> Path | None:
        """Return the largest file under `logs` that matches `pattern`, or None if `logs` is None.

        Smaller matches are assumed to be excerpts. Raise InputError if no file matches.
        """
        if self.logs is None:
            return None
        matches = [path for path in sorted(self.logs.rglob("*")) if Path(path.name.lower()).match(pattern.lower())]
        if files := [path for path in matches if path.is_file() and path.suffix != ".machines"]:
            return max(files, key=lambda path: path.stat().st_size)
        raise InputError(f"{self.logs} contains no file that matches {pattern}. Add the file, or omit --logs.")


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    run: Callable[[ExperimentConfig], ExperimentResult]

"""The table of a comparison, as text for the terminal and the page."""

import math
from typing import NamedTuple

from queuegym.evaluation.comparison import Comparison
from queuegym.evaluation.problem_spec import Column
from queuegym.io.formatting import format_column, format_ratio


class Row(NamedTuple):
    name: str
    label: str  # the name, followed by its footnote markers
    cells: list[str]
    rank: int | None  # None for control agents and the recorded schedule


class Table(NamedTuple):
    headings: list[str]  # one per item of `Row.cells`
    rows: list[Row]
    notes: list[str]


def build_table(comparison: Comparison) -> Table:
    problem_spec, names = comparison.problem_spec, sort_by_rank(comparison)
    metrics = [comparison.metrics[name] for name in names]
    objective_columns = [Column("objective", "Objective", ",.4g")] if "objective" in metrics[0] else []
    columns = {
        heading: format_column([row.get(metric, math.nan) for row in metrics], style)
        for metric, heading, style in (*objective_columns, *problem_spec.columns)
    }
    if "ratio" in metrics[0]:
        columns[f"vs {problem_spec.baseline} (95%)"] = [
            format_ratio(row["ratio"], row["ratio_low"], row["ratio_high"]) for row in metrics
        ]
    rows = [
        Row(
            name,
            name + " !" * row.get("starves", False) + " *" * row.get("partly_clairvoyant", False),
            cells,
            comparison.ranks.get(name),
        )
        for name, row, *cells in zip(names, metrics, *columns.values(), strict=True)
    ]
    notes = []
    if len(comparison.ranks) > 1:
        guard_rule = ", and those that break the starvation guard last" if "starves" in metrics[0] else ""
        notes.append(f"Agents are ranked by the objective: the best first{guard_rule}.")
    if objective_columns and "ratio" in metrics[0]:
        notes.append(f"vs {problem_spec.baseline} is the ratio of bounded slowdowns, not of the objective.")
    if any(row.get("starves") for row in metrics):
        notes.append(
            f"! breaks the starvation guard: its longest wait is over twice {problem_spec.baseline}'s, "
            "and over one hour."
        )
    if any(row.get("partly_clairvoyant") for row in metrics):
        notes.append("* is clairvoyant: it had access to future information.")
    notes += [
        f"{name} is an unranked control: it takes random actions with a trained agent's environment options, "
        "to separate the effect of those options from the effect of training."
        for name in comparison.controls
    ]
    return Table(list(columns), rows, notes + comparison.site_notes + comparison.notes)


def sort_by_rank(comparison: Comparison) -> list[str]:
    """Return the row names in order of rank, followed by the unranked rows."""
    return sorted(comparison.metrics, key=lambda name: comparison.ranks.get(name, len(comparison.metrics) + 1))

"""Terminal output of a comparison."""

from typing import TYPE_CHECKING

from queuegym.scripts import console
from queuegym.scripts.text_table import TextTable

if TYPE_CHECKING:
    from queuegym.evaluation.comparison import Comparison


def print_comparison(comparison: Comparison) -> None:
    """Print the title, the table and the notes of `comparison` to stdout."""
    from queuegym.report.table import build_table

    contents = build_table(comparison)
    table = TextTable("Agent", *contents.headings)
    for row in contents.rows:
        table.add_row(row.label, *row.cells, style=None if row.rank else "dim")
    console.stdout.print(comparison.title, style="bold")
    console.stdout.print(table)
    for note in contents.notes:
        console.stdout.print(note)

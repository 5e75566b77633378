"""The JSON, CSV and PNG files of an experiment's result."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from queuegym.experiments.base import ExperimentResult
from queuegym.io.output import write_atomically, write_csv, write_json

FORMAT_VERSION = 1


def serialize_result(result: ExperimentResult) -> dict[str, Any]:
    """Return the claims, tables and notes of `result` as JSON-serializable values."""
    tables = {title: json.loads(table.to_json(orient="index")) for title, table in result.tables.items()}
    return {"claims": [asdict(claim) for claim in result.claims], "tables": tables, "notes": result.notes}


def save_result(name: str, result: ExperimentResult, output_directory: Path) -> None:
    """Write `result` to `output_directory`, in files whose names start with `name`."""
    write_json({"format_version": FORMAT_VERSION, **serialize_result(result)}, output_directory / f"{name}.json")
    for title, table in result.tables.items():
        stem = re.sub(r"\W+", "-", title).strip("-").lower()[:60]
        write_csv(table.reset_index(), output_directory / f"{name}-{stem}.csv")
    for stem, plot_figure in result.figures.items():
        with write_atomically(output_directory / f"{name}-{stem}.png") as temporary_path:
            plot_figure().savefig(temporary_path, dpi=130)

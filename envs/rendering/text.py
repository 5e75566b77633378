"""Rendering of a scene as plain text, for the `ansi` mode."""

import math

import numpy as np

from queuegym.envs.rendering.scene import JobTable, Scene
from queuegym.io.formatting import escape_control_characters

COLUMN_COUNT = 61
CHART_LINE_COUNT = 12  # of the chart, unless it has more bands
MAX_BANDS = 32
_NAME_WIDTH = 12


def render_text(scene: Scene) -> str:
    legend = "   ".join(f"{state.character} {state.label}" for state in scene.legend)
    table_lines = [*_render_table("Running", scene.running), *_render_table("Waiting", scene.waiting)]
    lines = [
        scene.title,
        scene.summary,
        "",
        *_render_chart(scene),
        _render_axis(scene),
        " " * (_NAME_WIDTH + 2) + legend,
        *table_lines,
    ]
    return "".join(line.rstrip() + "\n" for line in lines)


def _compute_column(scene: Scene, time: float) -> int:
    return round(scene.normalize_time(time) * (COLUMN_COUNT - 1))


def _render_chart(scene: Scene) -> list[str]:
    bands = scene.bands[:MAX_BANDS]
    grids = [np.full((min(band.cpus, max(1, CHART_LINE_COUNT // len(bands))), COLUMN_COUNT), " ") for band in bands]
    for box in scene.boxes:
        if box.band < len(bands):
            grid, first_column = grids[box.band], _compute_column(scene, box.start)
            scale = len(grid) / bands[box.band].cpus
            # Each text line samples the CPU at the centre of its CPU range.
            start_row, stop_row = (math.ceil(cpus * scale - 0.5) for cpus in (box.first_cpu, box.first_cpu + box.size))
            grid[start_row:stop_row, first_column : max(first_column + 1, _compute_column(scene, box.end))] = (
                box.state.character
            )
    lines = [
        f"{escape_control_characters(band.name)[:_NAME_WIDTH] if index == 0 else '':>{_NAME_WIDTH}} |{''.join(cells)}|"
        for band, grid in zip(bands, grids, strict=True)
        for index, cells in enumerate(grid[::-1])
    ]
    omitted_count = len(scene.bands) - len(bands)
    return [*lines, f"and {omitted_count:,} more"] if omitted_count else lines


def _render_axis(scene: Scene) -> str:
    line = ""
    for time, label in scene.ticks:
        line = line.ljust(_NAME_WIDTH + 2 + _compute_column(scene, time) - len(label) // 2) + label
    return line


def _render_table(title: str, job_table: JobTable) -> list[str]:
    if not job_table.rows:
        return ["", f"{title}: none"]
    rows = [(row.state.character, *map(escape_control_characters, row.cells)) for row in job_table.rows]
    table = [(" ", *job_table.headings), *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.rjust, cells, widths, strict=True)) for cells in table]
    return ["", f"{title}:", *lines, *filter(None, [job_table.overflow_text])]

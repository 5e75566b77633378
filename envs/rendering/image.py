"""Rendering of a scene as an RGB array, for the `rgb_array` and `human` modes."""

from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from queuegym.envs.rendering.scene import Box, JobState, Scene

WIDTH, HEIGHT = 960, 480  # video codecs require multiples of 16
LEFT, TOP, RIGHT, BOTTOM = 84, 52, 636, 420  # the chart's edges
TEXT_COLOR, MUTED_TEXT_COLOR = "#1d2430", "#667085"
GRID_COLOR, BACKGROUND_COLOR, PANEL_COLOR = "#e1e5eb", "#ffffff", "#f6f7f9"

_MARGIN, _LINE_HEIGHT, _BAND_GAP = 16, 17, 6
_TABLE_LEFT, _COLUMN_EDGES = 656, (722, 770, 836, 948)  # the right edge of each column


def render_image(scene: Scene) -> NDArray[np.uint8]:
    image = Image.new("RGB", (WIDTH, HEIGHT), BACKGROUND_COLOR)
    draw = ImageDraw.Draw(image)
    draw.text((_MARGIN, 32), scene.title, TEXT_COLOR, _load_font(17, bold=True), "ls")
    draw.text((WIDTH - _MARGIN, 32), scene.summary, TEXT_COLOR, _load_font(13), "rs")
    _draw_chart(draw, scene)
    _draw_waiting_table(draw, scene)
    x = float(LEFT)
    for state in scene.legend:
        draw.rectangle((x, 453, x + 11, 464), state.color)
        draw.text((x + 17, 463), state.label, TEXT_COLOR, _load_font(12), "ls")
        x += 36 + _load_font(12).getlength(state.label)
    return np.array(image)


@cache
def _load_font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """Load the DejaVu font that Matplotlib bundles, so that frames do not depend on the installed fonts."""
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", name)
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


@cache
def _lighten_color(color: str) -> tuple[int, ...]:
    return tuple(round(255 - (255 - channel) * 0.4) for channel in ImageColor.getrgb(color))


def _compute_x(scene: Scene, time: float) -> int:
    return round(LEFT + scene.normalize_time(time) * (RIGHT - LEFT))


def _compute_band_bounds(scene: Scene) -> list[tuple[float, float]]:
    """Return each band's top and bottom. Height is proportional to sqrt(cpus), so small sites stay visible."""
    weights = np.sqrt([band.cpus for band in scene.bands])
    gap = min(_BAND_GAP, (BOTTOM - TOP) / len(weights) / 8)
    edges = TOP + np.r_[0, weights.cumsum()] / weights.sum() * (BOTTOM - TOP + gap)
    return list(zip(edges[:-1].tolist(), (edges[1:] - gap).tolist(), strict=True))


def _draw_chart(draw: ImageDraw.ImageDraw, scene: Scene) -> None:
    band_bounds, min_label_y = _compute_band_bounds(scene), 0.0
    for band, (top, bottom) in zip(scene.bands, band_bounds, strict=True):
        draw.rectangle((LEFT, round(top), RIGHT, round(bottom)), PANEL_COLOR)
        lines = [band.name, f"{band.cpus:,} CPUs"] if band.cpus > 1 and bottom - top > 2 * _LINE_HEIGHT else [band.name]
        label_y = (top + bottom) / 2 - 7 * (len(lines) - 1)
        if label_y >= min_label_y:
            for line_index, line in enumerate(lines):
                draw.text(
                    (LEFT - 6, label_y + 14 * line_index),
                    _truncate_text(line, LEFT - 8),
                    MUTED_TEXT_COLOR,
                    _load_font(11),
                    "rm",
                )
            min_label_y = label_y + 14 * len(lines)
    for time, label in scene.ticks:
        draw.line((_compute_x(scene, time), TOP, _compute_x(scene, time), BOTTOM + 4), GRID_COLOR)
        draw.text((_compute_x(scene, time), BOTTOM + 17), label, MUTED_TEXT_COLOR, _load_font(11), "ms")
    for box in scene.boxes:
        _draw_box(draw, scene, box, *band_bounds[box.band])
    draw.line((_compute_x(scene, scene.now), TOP - 5, _compute_x(scene, scene.now), BOTTOM + 4), TEXT_COLOR)


def _draw_box(draw: ImageDraw.ImageDraw, scene: Scene, box: Box, band_top: float, band_bottom: float) -> None:
    """Draw the elapsed part of `box` in a solid colour, and the planned part in a lighter colour."""
    scale = (band_bottom - band_top) / scene.bands[box.band].cpus
    top, bottom = (round(band_bottom - cpus * scale) for cpus in (box.first_cpu + box.size, box.first_cpu))
    left, right, now = _compute_x(scene, box.start), _compute_x(scene, box.end), _compute_x(scene, scene.now)
    # Leave a gap of one pixel between adjacent boxes, if the box is large enough.
    right, bottom = max(left, right - 2), max(top, bottom - 2 + (bottom - top < 4))
    color = box.state.color
    if box.state is JobState.PAST:
        draw.rectangle((left, top, right, bottom), color)
    else:
        draw.rectangle((left, top, right, bottom), _lighten_color(color), color)
        if box.state is JobState.RUNNING and left < now:
            draw.rectangle((left, top, min(now, right), bottom), color)
        left = max(left, now)
    if bottom - top >= 9 and right - left >= _load_font(10).getlength(box.label) + 4:
        text_color = MUTED_TEXT_COLOR if box.state is JobState.PAST else TEXT_COLOR
        draw.text(((left + right + 1) // 2, (top + bottom + 1) // 2), box.label, text_color, _load_font(10), "mm")


def _draw_waiting_table(draw: ImageDraw.ImageDraw, scene: Scene) -> None:
    table, y = scene.waiting, TOP + 8
    for edge, heading in zip(_COLUMN_EDGES, table.headings, strict=True):
        draw.text((edge, y), heading, MUTED_TEXT_COLOR, _load_font(11), "rs")
    draw.line((_TABLE_LEFT, y + 5, _COLUMN_EDGES[-1], y + 5), GRID_COLOR)
    y += 3
    for row in table.rows:
        y += _LINE_HEIGHT
        draw.rectangle((_TABLE_LEFT, y - 8, _TABLE_LEFT + 7, y - 1), row.state.color)
        for edge, cell in zip(_COLUMN_EDGES, row.cells, strict=True):
            draw.text((edge, y), cell, TEXT_COLOR, _load_font(11), "rs")
    draw.text(
        (_TABLE_LEFT, y + _LINE_HEIGHT),
        table.overflow_text if table.rows else "No waiting jobs",
        MUTED_TEXT_COLOR,
        _load_font(11),
        "ls",
    )


def _truncate_text(text: str, max_width: int) -> str:
    text = " ".join(text[:max_width].split())
    while _load_font(11).getlength(text) > max_width:
        text = text[:-2] + "…"
    return text

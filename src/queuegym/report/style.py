"""Colours, layout and label escaping for all figures."""

import html
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import plotly.graph_objects as go

from queuegym.evaluation.comparison import Comparison
from queuegym.io.formatting import escape_control_characters

TEXT_COLOR, GRID_COLOR = "#1d2430", "#e6e9ee"
# The Okabe-Ito colour-blind palette without yellow, followed by four colours from Paul Tol's.
_COLORS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#56b4e9",
    "#cc79a7",
    "#332288",
    "#999933",
    "#882255",
    "#44aa99",
)
_DASHES = ("solid", "dash", "dashdot")
_MAX_LABEL_LENGTH = 32
_AXIS = {
    "gridcolor": GRID_COLOR,
    "linecolor": "#b8bfca",
    "zeroline": False,
    "automargin": True,
    "title": {"standoff": 10},
}
_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif", "size": 13, "color": TEXT_COLOR},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"l": 10, "r": 10, "t": 56, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
        "hoverlabel": {"namelength": -1},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}


def make_figure(height: int, **layout: Any) -> go.Figure:
    return go.Figure(layout={"template": _TEMPLATE, "height": height, **layout})


def escape_markup(text: object) -> str:
    """Escape `text` for Plotly, which interprets tags as markup and dollar signs as TeX."""
    return html.escape(escape_control_characters(str(text)), quote=False).replace("$", "&#36;")


def shorten_label(name: str) -> str:
    """Escape `name` and elide its middle if it is too long. Paths and options usually differ at the end."""
    return escape_markup(name if len(name) <= _MAX_LABEL_LENGTH else f"{name[:10]}…{name[11 - _MAX_LABEL_LENGTH :]}")


def make_category_axis(labels: Sequence[str]) -> dict[str, Any]:
    """Return an axis with `labels` at 0, 1, 2 and so on. A Plotly category axis would merge equal labels."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": list(labels),
        "ticks": "",
        "showgrid": False,
        "fixedrange": True,
    }


def make_line_styles(comparison: Comparison) -> dict[str, dict[str, str]]:
    """Return the line colour and dash pattern for each row of `comparison`."""
    styles = cycle({"color": color, "dash": dash} for dash in _DASHES for color in _COLORS)
    return {
        name: {"color": TEXT_COLOR, "dash": "solid"} if name == comparison.site_row else next(styles)
        for name in comparison.results
    }

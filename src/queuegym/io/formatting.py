"""Formatting of table columns, and escaping of user-supplied text."""

import math
import re
from collections.abc import Iterable
from statistics import median_low

from queuegym.units import DAY, HOUR, MINUTE

_MAX_DECIMALS = 3
# Each unit's length in seconds, its suffix, and the duration below which it is used.
_DURATION_UNITS = ((1, "s", 2 * MINUTE), (MINUTE, "min", 2 * HOUR), (HOUR, "h", 30 * DAY), (DAY, "d", math.inf))
# C0 and C1 controls, bidirectional controls, line and paragraph separators, and the surrogates that stand for
# undecodable bytes in file names. Joiners are not included, because some scripts and emoji need them.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u206f\ud800-\udfff]")


def escape_control_characters(text: str, keep: str = "") -> str:
    r"""Replace each control character that is not in `keep` with its Python escape, such as `\x1b`. Idempotent."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def choose_duration_unit(durations: Iterable[float]) -> tuple[int, str]:
    """Return the length in seconds and the suffix of the unit that suits the median positive duration."""
    median = median_low([duration for duration in durations if 0 < duration < math.inf] or [0])
    return next((length, suffix) for length, suffix, limit in _DURATION_UNITS if median < limit)


def format_column(values: Iterable[float], style: str) -> list[str]:
    """Format `values` with one unit and one number of decimals. NaN becomes an empty string.

    `style` is "duration" for seconds, or a format specification. With `,.Ng`, the largest value has up to N
    significant digits, and no value is in scientific notation.
    """
    numbers = [float(value) for value in values]
    if style == "duration":
        return _format_durations(numbers)
    if match := re.fullmatch(r",\.(\d+)g", style):
        magnitudes = [abs(number) for number in numbers if number and math.isfinite(number)]
        decimals = max(0, int(match[1]) - 1 - math.floor(math.log10(max(magnitudes, default=1))))
        while decimals and all(round(value, decimals) == round(value, decimals - 1) for value in magnitudes):
            decimals -= 1
        style = f",.{decimals}f"
    return ["" if math.isnan(number) else format(number, style) for number in numbers]


def _format_durations(durations: list[float]) -> list[str]:
    unit_length, suffix = choose_duration_unit(durations)
    values = [duration / unit_length for duration in durations]
    positive_values = [value for value in values if 0 < value < math.inf]
    if unit_length == 1 and all(value.is_integer() for value in positive_values):
        decimals = 0
    else:  # two significant digits for the smallest value
        decimals = min(max(1 - math.floor(math.log10(min(positive_values))), int(unit_length > 1)), _MAX_DECIMALS)

    def format_value(value: float) -> str:
        if value > 0 and round(value, decimals) == 0:
            return f"<{10**-decimals} {suffix}"
        return "" if math.isnan(value) else f"{value:,.{decimals}f} {suffix}"

    return [format_value(value) for value in values]


def format_ratio(ratio: float, low: float, high: float) -> str:
    """Format a ratio with its confidence interval, as in `0.82 (0.75-0.91)`."""
    decimals = 2 if ratio < 10 else 0
    return f"{ratio:.{decimals}f} ({low:.{decimals}f}-{high:.{decimals}f})"

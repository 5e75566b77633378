"""Time units, numeric limits, and conversion between seconds and duration strings such as `36h`."""

import re

from queuegym.errors import InputError

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

# Within these limits, the simulator's sums of times cannot overflow int64.
MAX_DURATION = 10**11
MAX_TIME = 10**15
MAX_JOBS = 20_000_000
MAX_CPUS = 10**9

_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}


def parse_duration(name: str, value: float | str) -> int:
    """Convert `value`, a number or a string such as `15min` or `2d`, to seconds. `name` labels the error."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in _SECONDS_PER_UNIT or float(match[1]) * _SECONDS_PER_UNIT[match[2]] > MAX_DURATION:
        raise InputError(f"{name} must be a duration such as 90s, 15min, 36h or 2d, not {value!r}.")
    return round(float(match[1]) * _SECONDS_PER_UNIT[match[2]])


def format_duration(seconds: float) -> str:
    """Format `seconds` in the unit that suits its magnitude: s, min, h or d."""
    for unit, unit_seconds, upper_bound in (("s", 1, 2 * MINUTE), ("min", MINUTE, 2 * HOUR), ("h", HOUR, 30 * DAY)):
        if seconds < upper_bound:
            return f"{seconds / unit_seconds:.{0 if unit_seconds == 1 else 1}f} {unit}"
    return f"{seconds / DAY:.1f} d"

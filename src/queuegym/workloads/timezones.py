"""Time zones as strings: an IANA name such as `Europe/Berlin`, or a fixed UTC offset such as `+05:30`."""

import difflib
import re
from datetime import timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from queuegym.errors import InputError
from queuegym.units import HOUR, MINUTE

MIN_OFFSET, MAX_OFFSET = -12 * HOUR, 14 * HOUR
_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])([0-9]{1,2})(?::?([0-5][0-9]))?", re.IGNORECASE)


def parse_timezone(name: str) -> tzinfo:
    """Return the time zone for a case-insensitive IANA name, or a UTC offset such as `+05:30` or `UTC-8`."""
    text = str(name).strip()
    if match := _OFFSET.fullmatch(text):
        offset = (int(match[2]) * HOUR + int(match[3] or 0) * MINUTE) * (-1 if match[1] == "-" else 1)
        if MIN_OFFSET <= offset <= MAX_OFFSET:
            return timezone(timedelta(seconds=offset))
    try:
        return ZoneInfo(text)
    except KeyError, ValueError, OSError:
        names = {iana_name.lower(): iana_name for iana_name in list_timezone_names()}
    if text.lower() in names:
        return ZoneInfo(names[text.lower()])
    cities = {key.rpartition("/")[2]: iana_name for key, iana_name in names.items()} | names
    matches = difflib.get_close_matches(text.lower(), cities, n=1)
    hint = f" Did you mean '{cities[matches[0]]}'?" if matches else ""
    raise InputError(
        f"{text[:60]!r} is not a time zone.{hint} Use an IANA name such as Europe/Berlin, or an offset such as +05:30."
    )


def normalize_timezone(name: str) -> str:
    """Return the canonical spelling of `name`, as `Workload.timezone` stores it."""
    zone = parse_timezone(name)
    if isinstance(zone, ZoneInfo):
        return zone.key
    return format_offset((zone.utcoffset(None) or timedelta()).total_seconds())


def format_offset(offset: float) -> str:
    """Return the name of the fixed zone at `offset` seconds, rounded to 15 minutes, or UTC if out of range."""
    if not MIN_OFFSET <= offset <= MAX_OFFSET or not (minutes := round(offset / (15 * MINUTE)) * 15):
        return "UTC"
    if minutes % 60 == 0:
        return f"Etc/GMT{-minutes // 60:+d}"  # the sign of an Etc zone is inverted
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02d}:{abs(minutes) % 60:02d}"


@cache
def list_timezone_names() -> tuple[str, ...]:
    """Return all IANA time zone names, sorted."""
    return tuple(sorted(available_timezones() - {"localtime", "Factory"}))

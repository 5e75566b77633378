"""`InputError`, and validators of argument values."""

import difflib
import math
import numbers
from collections.abc import Collection


class InputError(ValueError):
    """A file, name or argument is invalid. The message states the cause, the value and the remedy."""


def find_closest_match(name: object, choices: Collection[str]) -> str | None:
    """Return the entry of `choices` that is most similar to `name`, or None if none is similar."""
    return next(iter(difflib.get_close_matches(str(name).lower(), choices, n=1)), None)


def make_unknown_name_error(kind: str, name: object, choices: Collection[str]) -> InputError:
    """Return an error for a `name` that is not in `choices`, suggesting the closest match."""
    hint = f" Did you mean '{suggestion}'?" if (suggestion := find_closest_match(name, choices)) else ""
    return InputError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(choices)}.")


def validate_integer(name: str, value: object, minimum: int, maximum: int = 2**62) -> int:
    """Return `value` as an int. Raise InputError unless it is an integer in [minimum, maximum]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    if int(value) > maximum:
        raise InputError(f"{name} must be at most {maximum:,}, not {int(value):,}.")
    return int(value)


def validate_positive(name: str, value: object) -> float:
    """Return `value` as a float. Raise InputError unless it is a real number in (0, 1e30]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value <= 0 or not value < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    if not value <= 1e30:
        raise InputError(f"{name} must be at most 1e30.")
    return float(value)


def validate_bool(name: str, value: object) -> bool:
    """Return `value` as a bool. Raise InputError unless it equals True or False."""
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)

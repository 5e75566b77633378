"""`AgentSpec`, and the parsers of the options that follow an agent's name: `easy-saf:limit=48h`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from queuegym.baselines.policy import Policy
from queuegym.errors import InputError, make_unknown_name_error, validate_integer, validate_positive
from queuegym.units import parse_duration

_NONE_TEXTS = ("none", "off", "no")
_FLAGS = dict.fromkeys(("yes", "true", "on", "1"), True) | dict.fromkeys(("no", "false", "off", "0"), False)


@dataclass(frozen=True)
class AgentOption:
    parse: Callable[[str, str], Any]  # takes the option's name and text; raises InputError
    default: str  # as text
    description: str


@dataclass(frozen=True)
class AgentSpec:
    """A named agent: its policy factory, its options, and the metadata that `queuegym agents` prints."""

    name: str
    build: Callable[..., Policy]  # takes every option by keyword
    description: str
    source: str
    options: Mapping[str, AgentOption] = field(default_factory=dict)
    is_heuristic: bool = True  # whether `all` includes it; False if it learns or is clairvoyant

    def make_policy(self, option_text: str = "") -> Policy:
        """Build the policy. `option_text` has `key=value` pairs, separated by colons or commas."""
        texts: dict[str, str] = {}
        for part in filter(None, (part.strip() for part in re.split("[:,]", option_text))):
            key, _, text = part.partition("=")
            key = key.strip().lower().replace("-", "_")
            if not self.options:
                raise InputError(f"{self.name} takes no options, but got '{part}'.")
            if key not in self.options:
                raise make_unknown_name_error(f"{self.name} option", key, self.options)
            if key in texts or not text.strip():
                raise InputError(f"{key} needs exactly one value, as in {self.name}:{key}={self.options[key].default}.")
            texts[key] = text.strip()
        return self.build(
            **{
                key: option.parse(f"{self.name}'s {key}", texts.get(key, option.default))
                for key, option in self.options.items()
            }
        )


def parse_count(name: str, text: str) -> int:
    return validate_integer(name, int(text) if text.isdecimal() else text, 0)


def parse_positive(name: str, text: str) -> float:
    try:
        return validate_positive(name, float(text))
    except ValueError:
        raise InputError(f"{name} must be a number above 0, not '{text}'.") from None


def parse_duration_option(name: str, text: str) -> int:
    return parse_duration(name, text)


def parse_flag(name: str, text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise InputError(f"{name} must be yes or no, not '{text}'.")
    return _FLAGS[text.lower()]


def make_optional_parser(parse: Callable[[str, str], Any]) -> Callable[[str, str], Any]:
    """Return a parser that maps `none`, `off` and `no` to None, and passes other text to `parse`."""
    return lambda name, text: None if text.lower() in _NONE_TEXTS else parse(name, text)


def make_choice_parser(*choices: str) -> Callable[[str, str], str]:
    def parse(name: str, text: str) -> str:
        if text.lower() not in choices:
            raise make_unknown_name_error(f"value of {name},", text, choices)
        return text.lower()

    return parse


SEED_OPTION = AgentOption(parse_count, "0", "the seed of its random generator")

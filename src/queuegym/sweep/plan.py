"""Parsing and validation of sweep files."""

import glob
import re
import tomllib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from queuegym.agents.agent_file import ALGORITHMS
from queuegym.errors import InputError, make_unknown_name_error, validate_integer, validate_positive
from queuegym.evaluation.comparison import parse_agent_names
from queuegym.evaluation.problem_spec import ProblemSource, ProblemSpec
from queuegym.evaluation.problems import get_problem_spec
from queuegym.workloads.workload import SPLITS

BUILT_IN_LOG = "built-in"
MAX_SEED = 2**31
MAX_CELLS = 1_000_000

_KEYS = ("logs", "agents", "loads", "seeds", "env", "split", "set")
_LOG_KEYS = ("name", *(field.name for field in fields(ProblemSource) if field.name != "load"))


@dataclass(frozen=True)
class LogConfig:
    name: str
    source: ProblemSource


@dataclass(frozen=True)
class EvaluatedAgentConfig:
    """An agent that needs no training. `text` has the format of `compare --agents`."""

    name: str
    text: str
    files: tuple[str, ...] = ()  # the dependencies of a FILE.py agent, relative to its directory


@dataclass(frozen=True)
class TrainedAgentConfig:
    """An agent that is trained for each log, load and seed."""

    name: str
    algo: str
    minutes: float | None
    steps: int | None
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Plan:
    path: Path
    env: str  # a problem name or an environment id
    problem_spec: ProblemSpec
    logs: list[LogConfig]
    agents: list[EvaluatedAgentConfig | TrainedAgentConfig]
    loads: list[float]
    seeds: list[int]
    split: str | None
    problem_options: Mapping[str, Any]  # the environment options that apply to every agent


@contextmanager
def add_error_context(context: object) -> Iterator[None]:
    """Prefix the message of any `InputError` raised in the block with `context`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{context}: {error}") from None


def read_plan(path: Path) -> Plan:
    """Read and validate the sweep file `path`. Relative paths in it are resolved from its directory."""
    contents = _read_toml(path)
    with add_error_context(path):
        _check_keys("key", contents, _KEYS)
        if "agents" not in contents:
            raise InputError('`agents` is missing. Add a line such as agents = ["random", "easy"].')
        logs = [log for entry in _get_list(contents, "logs", BUILT_IN_LOG) for log in _parse_logs(entry, path.parent)]
        default_env = "grid" if any(log.source.sites for log in logs) else "cluster"
        env = _validate_string("env", contents.get("env", default_env))
        problem_spec = get_problem_spec(env)
        agents = [agent for entry in _get_list(contents, "agents") for agent in _parse_agents(entry, problem_spec)]
        loads = [validate_positive("Each load", load) for load in _get_list(contents, "loads", 1.0)]
        if not isinstance(contents.get("seeds", []), list):  # a scalar is ambiguous: a seed or a seed count
            raise InputError(f"`seeds` must be a list such as [0, 1, 2], not {contents['seeds']!r}.")
        seeds = [validate_integer("Each seed", seed, 0, MAX_SEED) for seed in _get_list(contents, "seeds", 0)]
        split = _validate_string("split", contents["split"]).lower() if "split" in contents else None
        if split not in (None, *SPLITS):
            raise make_unknown_name_error("split", split, SPLITS)
        problem_options = _parse_options(contents, problem_spec)
        for name in problem_options.keys() - problem_spec.get_problem_options(problem_options).keys():
            raise InputError(f"{name} is an option of one agent. Move it to that agent's own `set`.")

        rename_hint = ", or give each its own `name`"
        _reject_duplicates("log", (log.name for log in logs), rename_hint)
        _reject_duplicates("agent", (agent.name for agent in agents), rename_hint)
        _reject_duplicates("load", loads)
        _reject_duplicates("seed", seeds)
        if (cell_count := len(logs) * len(agents) * len(loads) * len(seeds)) > MAX_CELLS:
            raise InputError(f"The sweep has {cell_count:,} cells. Split it into sweeps of at most {MAX_CELLS:,}.")
    return Plan(path, env, problem_spec, logs, agents, loads, seeds, split, problem_options)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give the path of a sweep file.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Put text in straight quotes, as in agents = ["easy"], '
            "and write paths with forward slashes."
        ) from None


def _parse_logs(entry: object, directory: Path) -> list[LogConfig]:
    log_options: dict[str, Any] = dict(entry) if isinstance(entry, dict) else {"path": entry}
    _check_keys("key of a log", log_options, _LOG_KEYS)
    name = _validate_string("A log's name", log_options.pop("name")) if "name" in log_options else None
    pattern = _validate_string("A log's path", log_options.pop("path", BUILT_IN_LOG))
    if "sites" in log_options:
        log_options["sites"] = resolve_relative_path(directory, _validate_string("sites", log_options["sites"]))
    if "queue_order" in log_options:
        queues = (queue for part in _get_list(log_options, "queue_order") for queue in str(part).split(","))
        log_options["queue_order"] = tuple(queue.strip() for queue in queues)
    for key in log_options.keys() & {"since", "until"}:  # TOML parses unquoted dates
        log_options[key] = str(log_options[key])
    if pattern == BUILT_IN_LOG:
        return [LogConfig(name or BUILT_IN_LOG, ProblemSource(None, **log_options))]
    return [
        LogConfig(name or path.name, ProblemSource(path, **log_options)) for path in _expand_glob(directory, pattern)
    ]


def resolve_relative_path(directory: Path, text: str) -> Path:
    return directory / Path(text).expanduser()


def _expand_glob(directory: Path, pattern: str) -> list[Path]:
    if "*" not in pattern:
        return [resolve_relative_path(directory, pattern)]
    # Path.glob takes no absolute pattern.
    matches = sorted(glob.glob(str(Path(pattern).expanduser()), root_dir=directory))  # noqa: PTH207
    if not matches:
        raise InputError(f"No file matches {resolve_relative_path(directory, pattern)}. Check the path.")
    return [directory / name for name in matches]


def _parse_agents(entry: object, problem_spec: ProblemSpec) -> list[EvaluatedAgentConfig | TrainedAgentConfig]:
    if not isinstance(entry, dict):
        text = _validate_string("An agent", entry)
        return [
            EvaluatedAgentConfig(name, name)
            for name in (parse_agent_names(text, problem_spec) if text.lower() == "all" else [text])
        ]
    if "train" in entry:
        return [_parse_trained_agent(entry, problem_spec)]
    if "agent" not in entry:
        raise InputError('An agent\'s table needs `agent` or `train`, as in { train = "ppo", steps = 1_000_000 }.')
    _check_keys("key of an agent", entry, ("agent", "name", "files"))
    text = _validate_string("agent", entry["agent"])
    files = (
        tuple(_validate_string("Each of `files`", file) for file in _get_list(entry, "files"))
        if "files" in entry
        else ()
    )
    return [EvaluatedAgentConfig(_validate_string("An agent's name", entry.get("name", text)), text, files)]


def _parse_trained_agent(entry: Mapping[str, Any], problem_spec: ProblemSpec) -> TrainedAgentConfig:
    _check_keys("key of a trained agent", entry, ("train", "steps", "minutes", "name", "set"))
    algo = _validate_string("train", entry["train"]).lower()
    if algo not in ALGORITHMS:
        raise make_unknown_name_error("algorithm", algo, ALGORITHMS)
    if ("steps" in entry) == ("minutes" in entry):
        raise InputError(
            f"Give {algo} either `steps` or `minutes`. Only a budget in steps makes training reproducible."
        )
    minutes = validate_positive("minutes", entry["minutes"]) if "minutes" in entry else None
    steps = validate_integer("steps", entry["steps"], 1) if "steps" in entry else None
    options = _parse_options(entry, problem_spec)
    for name in problem_spec.get_problem_options(options):
        raise InputError(f"{name} changes the problem, so all agents must share it. Move it to the top-level `set`.")
    return TrainedAgentConfig(
        _validate_string("An agent's name", entry.get("name", algo)), algo, minutes, steps, options
    )


def _parse_options(table: Mapping[str, Any], problem_spec: ProblemSpec) -> dict[str, Any]:
    options = table.get("set", {})
    if not isinstance(options, dict):
        raise InputError(f"`set` must be a table, as in set = {{ window = 8 }}, not {options!r}.")
    _check_keys("setting", options, problem_spec.trainable_options)
    return {name: None if str(value).lower() == "none" else value for name, value in options.items()}


def _get_list(table: Mapping[str, Any], key: str, default: object = None) -> list[Any]:
    """Return `table[key]` or `default` as a non-empty list, wrapping a scalar."""
    value = table.get(key, default)
    if value == []:
        raise InputError(f"`{key}` is empty. Give at least one.")
    return value if isinstance(value, list) else [value]


def _validate_string(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip() or re.search(r"[\0-\x1f]", value):
        hint = " Write paths with forward slashes." if isinstance(value, str) and value.strip() else ""
        raise InputError(f"{name} must be one line of text in quotes, not {value!r}.{hint}")
    return value.strip()


def _check_keys(kind: str, table: Mapping[str, Any], allowed_keys: Collection[str]) -> None:
    for key in table:
        if key in _KEYS and key not in allowed_keys:
            raise InputError(f"`{key}` is not a {kind}. Move it to the top of the file, before any [table].")
        if key not in allowed_keys:
            raise make_unknown_name_error(kind, key, allowed_keys)


def _reject_duplicates(kind: str, values: Iterable[object], other_remedy: str = "") -> None:
    value, count = Counter(values).most_common(1)[0]
    if count > 1:
        raise InputError(f"The {kind} {value} occurs {count} times. List it once{other_remedy}.")

"""Serialized task inputs. Workers do not share a file system with the client."""

import os
import pickle
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from queuegym.agents.saved import SavedAgent
from queuegym.errors import InputError
from queuegym.evaluation.problem_spec import Problem, ProblemSource, ProblemSpec
from queuegym.evaluation.registry import find_agent_spec, make_policy
from queuegym.evaluation.user_files import FILE_AGENT_PATTERN
from queuegym.sweep.digest import compute_digest
from queuegym.sweep.plan import EvaluatedAgentConfig, resolve_relative_path


@dataclass(frozen=True)
class SerializedProblem:
    """A compressed pickle of a loaded problem, so that `key` covers every file that the loader read."""

    key: str
    content: bytes = field(repr=False)

    @classmethod
    def from_problem(cls, problem: Problem, source: ProblemSource) -> Self:
        # A built-in problem is reloaded on the worker: training generates new instances only for that same object.
        from_files = any(isinstance(value, Path) for value in vars(source).values())
        payload = problem if from_files else source
        return cls(compute_digest(payload), zlib.compress(pickle.dumps(payload), level=1))

    def deserialize(self, problem_spec: ProblemSpec) -> Problem:
        payload = pickle.loads(zlib.decompress(self.content))
        return problem_spec.load(payload) if isinstance(payload, ProblemSource) else payload


@dataclass(frozen=True)
class UserCode:
    """A user's rule or agent class, with the contents of its files."""

    text: str  # FILE.py:NAME and its options, with FILE relative to the directory of `files`
    files: Mapping[str, bytes] = field(repr=False)


type SerializedAgent = str | SavedAgent | UserCode


def serialize_agent(agent_config: EvaluatedAgentConfig, problem_spec: ProblemSpec, directory: Path) -> SerializedAgent:
    """Serialize the agent of `agent_config`, resolving paths from `directory`. Raise InputError if it is unknown.

    User code is not executed here, because a crash would terminate the client.
    """
    text, is_registered = agent_config.text, find_agent_spec(agent_config.text, problem_spec) is not None
    if not is_registered and (match := FILE_AGENT_PATTERN.fullmatch(text)):
        path = resolve_relative_path(directory, match["path"])
        files = {name: _read_relative_file(path.parent, name) for name in (path.name, *agent_config.files)}
        return UserCode(path.name + text[match.end("path") :], files)
    if agent_config.files:
        raise InputError("`files` applies only to an agent of the form FILE.py:NAME. Remove it.")
    is_path = len(Path(text).parts) > 1 or any(
        map(os.path.exists, (Path(text), resolve_relative_path(directory, text)))
    )
    policy = make_policy(
        resolve_relative_path(directory, text).absolute() if is_path and not is_registered else text, problem_spec
    )
    return policy if isinstance(policy, SavedAgent) else text


def _read_relative_file(directory: Path, name: str) -> bytes:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(
            f"{name} is outside the agent's directory, {directory}. Copy it there and use a relative path."
        )
    try:
        return (directory / name).read_bytes()
    except OSError as error:
        raise InputError(f"{directory / name} cannot be read: {error.strerror}. Check the path.") from None


def write_files(files: Mapping[str, bytes], directory: Path) -> None:
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)

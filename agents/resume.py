"""The resume file of an interrupted training run: its format, and the check that it belongs to a command."""

import hashlib
import json
import math
import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from queuegym.agents.fingerprints import matches_v1_fingerprint
from queuegym.agents.training_data import TrainingData
from queuegym.envs.function_codec import encode_functions
from queuegym.errors import InputError
from queuegym.io.output import write_atomically

FORMAT_VERSION = 2

type State = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class RunIdentity:
    """The inputs of a run. Version 1 stored these fields as a JSON list, in this order."""

    family: str
    workload: str
    seed: int
    options: dict[str, Any]
    settings: dict[str, Any]
    fingerprint: list[str]

    @classmethod
    def from_data(cls, problem_name: str, data: TrainingData, seed: int) -> Self:
        values = [
            problem_name,
            data.name,
            seed,
            encode_functions(data.options),
            dict(data.settings),
            list(data.fingerprint),
        ]
        return cls(*json.loads(json.dumps(values)))  # the JSON round trip converts tuples to lists


@dataclass(frozen=True)
class ResumeFile:
    algo: str
    identity: RunIdentity
    origin: dict[str, Any]  # the workload's name, the seed and the command, as in agent.json
    steps: int
    seconds: float
    baseline_loss: float | None  # on validation; None in version 1
    state: State

    def save(self, path: Path) -> None:
        metadata = {name: value for name, value in vars(self).items() if name != "state"}
        text = json.dumps({"format_version": FORMAT_VERSION, **metadata, "identity": asdict(self.identity)})
        header = {"run": text, "sha256": _compute_digest(text, self.state)}
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(safetensors.numpy.save(dict(self.state), header))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safetensors.safe_open(path, "np") as file:
                header = file.metadata()
            metadata, state = json.loads(header["run"]), safetensors.numpy.load(path.read_bytes())
            version = metadata["format_version"]
            if version > FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}. Upgrade queuegym to open it.")
            if version == 1:
                identity, baseline_loss = RunIdentity(*json.loads(metadata["identity"])), None
            elif header["sha256"] == _compute_digest(header["run"], state):
                identity, baseline_loss = RunIdentity(**metadata["identity"]), metadata["baseline_loss"]
            else:
                raise ValueError("its contents do not match its SHA-256 digest")
            steps, seconds = metadata["steps"], metadata["seconds"]
            return cls(metadata["algo"], identity, metadata["origin"], steps, seconds, baseline_loss, state)
        except InputError:
            raise
        except (OSError, ValueError, TypeError, KeyError, safetensors.SafetensorError) as error:
            raise InputError(f"{path} is corrupt ({error}). Train again, with --overwrite.") from None

    def matches_settings(self, algo: str, identity: RunIdentity, data: TrainingData) -> bool:
        """Compare everything but the jobs and `data.derived_options`, whose derivation depends on the release."""

        def get_key(inputs: RunIdentity) -> tuple[object, ...]:
            options = {name: value for name, value in inputs.options.items() if name not in data.derived_options}
            return inputs.family, inputs.workload, inputs.seed, options, inputs.settings

        return algo == self.algo and get_key(identity) == get_key(self.identity)

    def matches_jobs(
        self, data: TrainingData, baseline_loss: float, command: str | None, v1_baseline_loss: float
    ) -> bool:
        """Compare the jobs. The baseline's loss covers what fingerprints omit: load, requests and the machine.

        `v1_baseline_loss` is the one in agent.json, for a version 1 file.
        """
        if self.baseline_loss is not None:
            is_same_loss = math.isclose(baseline_loss, self.baseline_loss)
            return is_same_loss and list(data.fingerprint) == self.identity.fingerprint
        # Version 1 used another default for `requests`, so the same command can give another loss.
        is_same_command = _split_command(command) == _split_command(self.origin.get("command"))
        return (is_same_command or math.isclose(baseline_loss, v1_baseline_loss)) and matches_v1_fingerprint(
            [data.workload, *data.also, *data.validation], self.identity.fingerprint
        )


def _split_command(command: str | None) -> list[str]:
    return sorted(argument for argument in shlex.split(command or "") if argument not in ("--resume", "--overwrite"))


def _compute_digest(metadata: str, state: State) -> str:
    digest = hashlib.sha256(metadata.encode())
    for name, array in sorted(state.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()

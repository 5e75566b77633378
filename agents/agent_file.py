"""The format of an agent directory: `agent.json`, and `weights.safetensors` or `model.onnx`."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from queuegym.envs.function_codec import decode_functions, encode_functions
from queuegym.errors import InputError
from queuegym.io.output import TEMPORARY_PREFIX, convert_write_errors, write_atomically

FORMAT_VERSION = 2
SETTINGS_FILE = "agent.json"
WEIGHTS_FILE = "weights.safetensors"
RESUME_FILE = "resume.safetensors"
MODEL_FILE = "model.onnx"
MAX_MODEL_BYTES = 2**29

ALGORITHMS = ("ppo", "es", "dap")  # those that `train` and sweeps can run
EXPORTED_ALGO = "onnx"  # the `algo` of an agent that `save_agent` exported
_FIELDS = {"algo": str, "family": str, "env_options": dict, "network": dict, "training": dict}

type Weights = dict[str, NDArray[np.float32]]


class _Payload(NamedTuple):
    """The file that accompanies agent.json."""

    name: str
    pending_name: str  # a format string for the digest
    digest_key: str  # in agent.json


_WEIGHTS = _Payload(WEIGHTS_FILE, "pending-weights-{}.safetensors", "weights_sha256")
_MODEL = _Payload(MODEL_FILE, "pending-model-{}.onnx", "model_sha256")


def _get_payload(algo: object) -> _Payload:
    return _MODEL if algo == EXPORTED_ALGO else _WEIGHTS


@dataclass(eq=False)
class AgentFile:
    """The contents of an agent directory. The fields before `weights` are the keys of `agent.json`."""

    algo: str
    family: str  # the name of the problem spec
    env_options: Mapping[str, Any]
    network: dict[str, Any]  # the metadata from which the algorithm rebuilds the network
    training: dict[str, Any]  # the command, seed, budget, validation loss and `fingerprint` of the training jobs
    weights: Weights
    model: bytes = field(default=b"", repr=False)  # the ONNX model of an exported agent, which has no `weights`

    def encode_fields(self) -> dict[str, Any]:
        """Return the fields that agent.json stores, with data in place of the functions in `env_options`."""
        return {name: getattr(self, name) for name in _FIELDS} | {"env_options": encode_functions(self.env_options)}

    def save(self, directory: Path, *, keep_resume_file: bool = False) -> None:
        """Replace the agent in `directory` atomically, and delete its resume file unless `keep_resume_file` is set.

        Renaming agent.json is the commit. The payload is written before it, under a name with its digest, and
        renamed after it. `load` accepts either name, so a process that is killed leaves one complete agent.
        """
        payload = _get_payload(self.algo)
        content = self.model if payload is _MODEL else safetensors.numpy.save(self.weights)
        digest = hashlib.sha256(content).hexdigest()
        settings = {"format_version": FORMAT_VERSION, payload.digest_key: digest}
        text = json.dumps(settings | self.encode_fields(), indent=2, default=_encode_scalar) + "\n"
        pending_path = directory / payload.pending_name.format(digest)
        with convert_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
        with _lock_directory(directory, exclusive=True), convert_write_errors(directory):
            previous_payload = payload
            with suppress(OSError, ValueError, KeyError, TypeError, InputError):
                previous_payload = _get_payload(_read_settings(directory)["algo"])
            with write_atomically(directory / SETTINGS_FILE) as temporary_settings:
                temporary_settings.write_bytes(text.encode())
                with write_atomically(pending_path) as temporary_payload:
                    temporary_payload.write_bytes(content)
                if not keep_resume_file:
                    (directory / RESUME_FILE).unlink(missing_ok=True)
            pending_path.replace(directory / payload.name)
            if previous_payload is not payload:
                (directory / previous_payload.name).unlink(missing_ok=True)
            _delete_temporary_files(directory)

    @classmethod
    def load(cls, directory: Path, problem_name: str | None = None) -> Self:
        """Read an agent directory. No stored code is executed.

        Args:
            directory: The output directory of `train` or `save_agent`.
            problem_name: The problem that the agent must have been trained for, or None to accept any.

        Returns:
            The agent.

        Raises:
            InputError: A file is missing, corrupt or of a newer format, or the agent is for another problem.
        """
        try:
            with _lock_directory(directory, exclusive=False):
                settings = _read_settings(directory)
                content = _read_payload(directory, settings)
            settings["env_options"] = decode_functions(settings["env_options"])
            weights, model = (
                ({}, content) if settings["algo"] == EXPORTED_ALGO else (safetensors.numpy.load(content), b"")
            )
        except InputError:
            raise
        except OSError as error:
            raise InputError(
                f"{directory} is not a saved agent ({Path(error.filename or directory).name}: {error.strerror}). "
                "Pass the directory that `queuegym train --out` or `save_agent` wrote."
            ) from None
        except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise InputError(f"The agent in {directory} is corrupt ({error}). Copy or train it again.") from None
        if problem_name not in (None, settings["family"]):
            raise InputError(f"{directory} was trained for --env {settings['family']}, not for {problem_name}.")
        return cls(**{name: settings[name] for name in _FIELDS}, weights=weights, model=model)

    def validate_features(self, expected_features: Mapping[str, list[str]]) -> None:
        """Raise InputError unless the network was trained on `expected_features`."""
        if self.network.get("features") != expected_features:
            raise InputError(
                f"The feature names in the agent's {SETTINGS_FILE} do not match the environment's observation. "
                "Use the environment options that it was trained with, or train it again."
            )

    def validate_weights(self, expected_shapes: Mapping[str, tuple[int, ...]]) -> None:
        """Raise InputError unless the weights are finite and have `expected_shapes`."""
        if {name: value.shape for name, value in self.weights.items()} != expected_shapes:
            raise InputError(
                f"The shapes in {WEIGHTS_FILE} do not match {SETTINGS_FILE}. Copy or train the agent again."
            )
        if not all(np.isfinite(value).all() for value in self.weights.values()):
            raise InputError(f"{WEIGHTS_FILE} contains values that are not finite. Copy or train the agent again.")


def _encode_scalar(value: object) -> object:
    if not isinstance(value, np.generic):
        raise InputError(f"{value!r} cannot be stored in {SETTINGS_FILE}. Use options that are numbers or strings.")
    return value.item()


def _read_settings(directory: Path) -> dict[str, Any]:
    settings: dict[str, Any] = json.loads((directory / SETTINGS_FILE).read_text(encoding="utf-8-sig"))
    version = settings["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(f"{directory} has format version {version}. Upgrade queuegym to open it.")
    payload = _get_payload(settings.get("algo"))
    has_digest = version != 1 or payload is _MODEL
    for name, expected_type in (_FIELDS | {payload.digest_key: str} if has_digest else _FIELDS).items():
        if not isinstance(settings.get(name), expected_type):
            raise ValueError(f"{SETTINGS_FILE} has no valid '{name}'")
    if settings["algo"] not in (*ALGORITHMS, EXPORTED_ALGO):
        raise ValueError(f"unknown algorithm '{settings['algo']}'")
    return settings


def _read_payload(directory: Path, settings: Mapping[str, Any]) -> bytes:
    """Return the weights or the model that has the digest in `settings`. Version 1 has no digest."""
    payload = _get_payload(settings["algo"])
    expected_digest = settings.get(payload.digest_key)
    if expected_digest is None:
        return (directory / payload.name).read_bytes()
    pending_name = payload.pending_name.format(expected_digest)
    is_pending = any(path.name == pending_name for path in directory.glob(payload.pending_name.format("*")))
    path = directory / (pending_name if is_pending else payload.name)
    size = path.stat().st_size
    if not path.is_file():
        raise ValueError(f"{payload.name} is not a regular file")
    if payload is _MODEL:
        validate_model_size(size)
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != expected_digest:
        raise ValueError(f"{payload.name} does not match {payload.digest_key} in {SETTINGS_FILE}")
    return content


def validate_model_size(byte_count: int) -> None:
    if byte_count > MAX_MODEL_BYTES:
        raise InputError(
            f"{MODEL_FILE} has {byte_count:,} bytes, and the limit is {MAX_MODEL_BYTES:,}. Use a smaller network."
        )


def _delete_temporary_files(directory: Path) -> None:
    """Delete the files that an interrupted `save` left in `directory`."""
    patterns = [payload.pending_name.format("?" * 64) for payload in (_WEIGHTS, _MODEL)]
    patterns += [f"{TEMPORARY_PREFIX}*{suffix}" for suffix in (f"-{SETTINGS_FILE}", ".safetensors", ".onnx")]
    for pattern in patterns:
        for path in list(directory.glob(pattern)):
            path.unlink(missing_ok=True)


@contextmanager
def _lock_directory(directory: Path, exclusive: bool) -> Iterator[None]:
    """Hold an advisory lock, if the file system supports it. Otherwise the digest detects a concurrent write."""
    descriptor = None
    try:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
                fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)

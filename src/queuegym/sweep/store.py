"""A sweep's output directory: one file per evaluation and one directory per trained agent, named by task key."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from queuegym.agents.saved import SavedAgent
from queuegym.errors import InputError
from queuegym.io.output import create_output_directory, write_atomically, write_json
from queuegym.sweep.payloads import write_files
from queuegym.sweep.tasks import Metrics

FORMAT_VERSION = 1
MARKER_FILE = "sweep.json"


class Store:
    def __init__(self, directory: Path, overwrite: bool = False) -> None:
        """Open or create the store in `directory`. Unless `overwrite` is true, a new store requires it to be empty."""
        self.directory = directory
        version = _read_json(directory / MARKER_FILE).get("format_version")
        if version is None:
            create_output_directory(directory, overwrite)
            write_json({"format_version": FORMAT_VERSION}, directory / MARKER_FILE)
        elif version != FORMAT_VERSION:
            raise InputError(f"{directory} has format version {version}. Upgrade queuegym, or choose another --out.")
        for name in ("results", "agents"):
            create_output_directory(directory / name, overwrite=True)

    def load_metrics(self, key: str) -> Metrics | None:
        """Return the metrics stored under `key`, or None if they are missing or corrupt."""
        return _read_json(self._get_result_path(key)).get("figures")

    def save_metrics(self, key: str, metrics: Metrics, labels: Mapping[str, Any]) -> None:
        write_json({"format_version": FORMAT_VERSION, "cell": labels, "figures": metrics}, self._get_result_path(key))

    def load_agent(self, key: str) -> SavedAgent | None:
        """Return the agent stored under `key`, or None if it is missing or corrupt."""
        try:
            return SavedAgent.load(self.get_agent_directory(key))
        except InputError:
            return None

    def save_agent(self, key: str, files: Mapping[str, bytes]) -> None:
        """Store the files as a new directory. A valid agent that a concurrent sweep stored under `key` is kept."""
        try:
            with write_atomically(self.get_agent_directory(key)) as temporary_directory:
                write_files(files, temporary_directory)
                if self.get_agent_directory(key).exists() and self.load_agent(key) is None:
                    shutil.rmtree(self.get_agent_directory(key))
        except InputError:
            if self.load_agent(key) is None:
                raise

    def get_agent_directory(self, key: str) -> Path:
        return self.directory / "agents" / key

    def _get_result_path(self, key: str) -> Path:
        return self.directory / "results" / f"{key}.json"


def _read_json(path: Path) -> dict[str, Any]:
    try:
        contents = json.loads(path.read_bytes())
    except OSError, ValueError:
        return {}
    return contents if isinstance(contents, dict) else {}

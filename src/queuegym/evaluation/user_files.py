"""Load an agent or a function from a user's Python file, always from its current source."""

import re
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from queuegym.errors import InputError

FILE_AGENT_PATTERN = re.compile(r"(?P<path>.+?\.py)(?::(?P<name>\w+)(?::(?P<options>.*))?)?")

_import_lock = threading.RLock()
_sibling_modules: set[str] = set()  # imported by earlier agent files from their own directories


class FileAgent(NamedTuple):
    """The parts of `FILE.py:NAME:OPTIONS`, with the object that NAME refers to."""

    name: str
    value: Any
    options: str


def load_file_agent(match: re.Match[str]) -> FileAgent:
    """Execute the file that a match of `FILE_AGENT_PATTERN` names, and return the named object."""
    path, name = Path(match["path"]).expanduser(), match["name"]
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        module = _execute_file(path.absolute())
    except Exception as error:
        raise InputError(f"{path} failed with {type(error).__name__}: {error}.") from error
    if name is None or not hasattr(module, name):
        defined_names = [
            key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__
        ]
        raise InputError(
            f"Name a function or class of {path}, as in {path}:NAME. It has: {', '.join(defined_names) or 'none'}."
        )
    return FileAgent(name, getattr(module, name), match["options"] or "")


def load_option_functions(name: str, value: Any) -> Any:
    """Load `FILE.py:NAME` for the option `objective`, or a comma-separated list of them for `job_features`."""
    if name not in ("objective", "job_features") or not isinstance(value, str):
        return value
    if name == "objective":
        return load_file_agent(match).value if (match := FILE_AGENT_PATTERN.fullmatch(value)) else value
    matches = [FILE_AGENT_PATTERN.fullmatch(part.strip()) for part in value.split(",")]
    if not all(matches):
        raise InputError(f"job_features must be a comma-separated list of FILE.py:NAME, got {value!r}.")
    return [load_file_agent(match).value for match in matches if match]


def _execute_file(path: Path) -> ModuleType:
    """Execute `path` as a module. No bytecode is written: Python validates it only by size and mtime in seconds."""
    module, directory = ModuleType(f"queuegym_user_{path.stem}"), path.parent
    module.__file__ = str(path)
    with _import_lock:
        while _sibling_modules:
            sys.modules.pop(_sibling_modules.pop(), None)
        sys.path_importer_cache.pop(str(directory), None)
        already_imported, writes_no_bytecode = set(sys.modules), sys.dont_write_bytecode
        sys.modules[module.__name__], sys.dont_write_bytecode = module, True
        sys.path.insert(0, str(directory))
        try:
            exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
        finally:
            sys.path.remove(str(directory))
            sys.dont_write_bytecode = writes_no_bytecode
            _sibling_modules.update(
                name for name in set(sys.modules) - already_imported if _is_module_in_directory(name, directory)
            )
    return module


def _is_module_in_directory(module_name: str, directory: Path) -> bool:
    package = directory / module_name.partition(".")[0]
    file = Path(getattr(sys.modules[module_name], "__file__", None) or "")
    return file == package.with_suffix(".py") or file.is_relative_to(package)

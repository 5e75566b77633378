"""Download and cache logs of the Parallel Workloads Archive by name."""

import hashlib
import logging
import os
from pathlib import Path
from typing import NamedTuple

from queuegym.errors import InputError, make_unknown_name_error
from queuegym.io.text import read_first_lines, read_numbered_lines
from queuegym.workloads.formats import swf

ARCHIVE_URL = "https://www.cs.huji.ac.il/labs/parallel/workload"
MIRROR_VARIABLE = "QUEUEGYM_ARCHIVE_URL"
DIRECTORY_VARIABLE = "QUEUEGYM_ARCHIVE_DIR"
TIMEOUT = 30  # connect and read timeout, in seconds

_DEFAULT_TERMS = "Free to use for research."
_SDSC_TERMS = "For education, research and non-profit use only; keep the copyright notice in the file's header."
_logger = logging.getLogger("queuegym")


class ArchiveLog(NamedTuple):
    stem: str
    credit: str
    terms: str = _DEFAULT_TERMS
    sha256: str | None = None  # set only if two independent sources confirm it


ARCHIVE_LOGS = {
    "kth-sp2": ArchiveLog(
        "KTH-SP2-1996-2.1-cln",
        "Lars Malinowsky",
        sha256="3e152f201fd2e96808a735bced6ea6eb0bb07fdc447689cafb0750d87b264c0b",
    ),
    "sdsc-sp2": ArchiveLog("SDSC-SP2-1998-4.2-cln", "Victor Hazlewood", _SDSC_TERMS),
    "hpc2n": ArchiveLog("HPC2N-2002-2.2-cln", "Ake Sandgren"),
    "ctc-sp2": ArchiveLog("CTC-SP2-1996-3.1-cln", "Dan Dwyer and Steve Hotovy"),
    "sdsc-blue": ArchiveLog("SDSC-BLUE-2000-4.2-cln", "Travis Earheart and Nancy Wilkins-Diehr", _SDSC_TERMS),
    "cea-curie": ArchiveLog("CEA-Curie-2011-2.1-cln", "Joseph Emeras and CEA/CNRS"),
    "nasa-ipsc": ArchiveLog("NASA-iPSC-1993-3.1-cln", "Bill Nitzberg"),
    "llnl-thunder": ArchiveLog("LLNL-Thunder-2007-1.1-cln", "Moe Jette of LLNL"),
    "llnl-atlas": ArchiveLog("LLNL-Atlas-2006-2.1-cln", "Moe Jette of LLNL"),
    "lanl-cm5": ArchiveLog("LANL-CM5-1994-4.1-cln", "Curt Canada"),
    "sdsc-ds": ArchiveLog("SDSC-DS-2004-2.1-cln", "Victor Hazlewood", _SDSC_TERMS),
    "sandia-ross": ArchiveLog("Sandia-Ross-2001-1.1-cln", "Jon Stearley"),
    "ricc": ArchiveLog("RICC-2010-2", "Motoyoshi Kurokawa of RIKEN's ACCC"),
}


def resolve_log_path(source: str | os.PathLike[str]) -> Path:
    """Return the path for `source`, a path or an archive log name. An existing file takes precedence."""
    path, name = Path(source).expanduser(), os.fspath(source).lower().replace("_", "-")
    if name in ARCHIVE_LOGS and not path.is_file():
        return fetch_log(name)
    if not path.suffix and len(path.parts) == 1 and not os.path.lexists(path):
        raise InputError(
            f"{path} does not exist as a file. {make_unknown_name_error('archive log', path, ARCHIVE_LOGS)}"
        )
    return path


def fetch_log(name: str) -> Path:
    """Return the cached file of the archive log `name`, downloading it if needed. Log its credit and terms."""
    import platformdirs

    log = ARCHIVE_LOGS[name]
    directory = Path(os.environ.get(DIRECTORY_VARIABLE) or platformdirs.user_cache_path("queuegym") / "archive")
    path = directory.expanduser() / f"{log.stem}.swf.gz"
    is_new = not os.path.lexists(path)
    if is_new:
        base_url = os.environ.get(MIRROR_VARIABLE) or ARCHIVE_URL
        _download_log(f"{base_url.rstrip('/')}/l_{name.replace('-', '_')}/{path.name}", path, log)
    elif log.sha256 and _compute_sha256(path) != log.sha256:
        raise InputError(
            f"{path} does not have the SHA-256 of {name}. Delete it to download it again, or, if a browser has "
            "decompressed it, pass its path instead of the name."
        )
    _logger.log(
        logging.WARNING if is_new else logging.INFO,  # the default log level shows warnings only
        f"{name} is from the Parallel Workloads Archive, by courtesy of {log.credit}. {log.terms} "
        "Cite Feitelson, Tsafrir and Krakov, JPDC 74(10), 2014.",
    )
    return path


def _download_log(url: str, path: Path, log: ArchiveLog) -> None:
    import pooch

    def download_and_check(url: str, temporary_path: str, fetcher: pooch.Pooch | None) -> None:
        """Download to `temporary_path`, which pooch moves into the cache only if all checks pass."""
        pooch.HTTPDownloader(timeout=TIMEOUT)(url, temporary_path, fetcher)
        if not log.sha256 and not _is_complete_swf(Path(temporary_path)):
            raise ValueError("the response is not a complete SWF file")

    _logger.info(f"Downloading {url}")
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(url, log.sha256, fname=path.name, path=path.parent, downloader=download_and_check)
    except (OSError, ValueError) as error:  # requests' exceptions subclass OSError
        cause = "SHA-256 mismatch" if "does not match the known hash" in str(error) else _summarize_error(error)
        raise InputError(
            f"The download of {url} failed: {cause}. Fetch it with a browser and save it, still gzipped, as {path}, "
            f"or set {MIRROR_VARIABLE} to a mirror."
        ) from None
    if not log.sha256:
        _logger.warning(
            f"No confirmed checksum is known for {path.name}. The downloaded file's SHA-256 is {_compute_sha256(path)}."
        )


def _summarize_error(error: Exception) -> str:
    """Return a short description of a download error, without the nested exception text of requests."""
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        error.response.close()  # pooch leaves it open
        return f"the server returned HTTP {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server is unreachable"
    return str(error)


def _is_complete_swf(path: Path) -> bool:
    """Return whether `path` is a readable SWF file rather than, for example, an HTML error page."""
    try:
        return swf.has_header(read_first_lines(path)) and any(read_numbered_lines(path))
    except InputError:
        return False


def _compute_sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None

"""Download of archive logs by name, from a mock mirror on loopback."""

import gzip
import hashlib
import logging
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from queuegym import InputError, load_workload
from queuegym.workloads import archive

from helpers import assert_input_error, run_command
from log_samples import format_swf, generate_jobs

LOG = gzip.compress("\n".join(format_swf(generate_jobs(5))).encode())
KTH_PATH = "/pwa/l_kth_sp2/KTH-SP2-1996-2.1-cln.swf.gz"
SDSC_PATH = "/pwa/l_sdsc_sp2/SDSC-SP2-1998-4.2-cln.swf.gz"


class MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        self.send_response(200 if self.path in self.server.files else 403)
        self.end_headers()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        server.files, server.requested_paths, server.cache = {}, [], tmp_path / "cache"
        monkeypatch.setenv(archive.MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}/pwa/")
        monkeypatch.setenv(archive.DIRECTORY_VARIABLE, str(server.cache))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        kth = archive.ARCHIVE_LOGS["kth-sp2"]._replace(sha256=hashlib.sha256(LOG).hexdigest())
        monkeypatch.setitem(archive.ARCHIVE_LOGS, "kth-sp2", kth)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_log_is_downloaded_once_and_credited_on_every_load(mirror, caplog):
    mirror.files[KTH_PATH] = LOG
    with caplog.at_level(logging.INFO, "queuegym"):
        assert len(load_workload("kth-sp2")) == len(load_workload("KTH_SP2")) == 5
    assert mirror.requested_paths == [KTH_PATH]
    assert caplog.text.count("Lars Malinowsky. Free to use for research.") == 2


def test_download_without_a_known_checksum_logs_its_sha256(mirror, caplog):
    mirror.files[SDSC_PATH] = LOG
    load_workload("sdsc-sp2")
    assert hashlib.sha256(LOG).hexdigest() in caplog.text
    assert "non-profit use only" in caplog.text


@pytest.mark.parametrize(
    ("name", "files", "cause"),
    [
        ("kth-sp2", {}, "the server returned HTTP 403"),
        ("kth-sp2", {KTH_PATH: LOG + b"\0"}, "SHA-256 mismatch"),
        ("sdsc-sp2", {SDSC_PATH: b"<html>Are you a robot?</html>"}, "not a complete SWF file"),
        ("sdsc-sp2", {SDSC_PATH: LOG[:-9]}, "not a complete SWF file"),
    ],
)
def test_failed_download_caches_nothing_and_names_the_cache_path(mirror, name, files, cause):
    mirror.files |= files
    with pytest.raises(InputError, match=cause) as error:
        load_workload(name)
    assert not list(mirror.cache.iterdir())
    cache_path = mirror.cache / f"{archive.ARCHIVE_LOGS[name].stem}.swf.gz"
    assert str(cache_path) in str(error.value)
    cache_path.write_bytes(LOG)
    assert (len(load_workload(name)), len(mirror.requested_paths)) == (5, 1)


def test_cached_file_with_checksum_mismatch_raises_and_is_not_deleted(mirror):
    mirror.cache.mkdir()
    (cached_file := mirror.cache / KTH_PATH.rpartition("/")[2]).write_bytes(gzip.decompress(LOG))
    with pytest.raises(InputError, match="does not have the SHA-256"):
        load_workload("kth-sp2")
    assert cached_file.read_bytes() == gzip.decompress(LOG)


def test_existing_file_takes_precedence_and_misspelt_name_gets_a_suggestion(mirror, tmp_path):
    (tmp_path / "hpc2n").write_bytes(LOG)
    assert len(load_workload("hpc2n")) == 5
    with pytest.raises(InputError, match="Did you mean 'kth-sp2'"):
        load_workload("kth-sp")
    assert not mirror.requested_paths


def test_command_accepts_a_log_name_and_the_real_log_matches_its_checksum(mirror, data_directory):
    assert_input_error(run_command("compare", "kth-sp2"), "403", "save it")
    mirror.files[KTH_PATH] = (data_directory / "swf" / KTH_PATH.rpartition("/")[2]).read_bytes()
    process = run_command("inspect", "kth-sp2")
    assert "28,467" in process.stdout
    assert "Lars Malinowsky" in process.stderr

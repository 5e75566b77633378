"""Measure each reader's CPU time and peak memory on a large synthetic log, and the time to reject oversized files.

usage: python benchmarks/readers.py [FORMAT ... | limits] [--jobs N]

Each file is loaded in a new process, whose start-up and imports are included. Linux only.
"""

import argparse
import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from log_samples import CPU_COUNT, FORMATS, format_swf, generate_jobs, write_sample

MIB = 2**20
JOB_COUNTS = {"swf": 3_000_000, "batsim": 200_000, "pbs": 200_000}  # default: 1,000,000
MAX_CPU_SECONDS, MAX_MEMORY_BYTES = 60, 2 * 10**9
LOADER_SCRIPT = f"""
import resource, sys, time
resource.setrlimit(resource.RLIMIT_CPU, ({MAX_CPU_SECONDS},) * 2)
if sys.argv[2] == "limited":
    resource.setrlimit(resource.RLIMIT_DATA, ({MAX_MEMORY_BYTES},) * 2)
import queuegym
try:
    outcome = f"{{len(queuegym.load_workload(sys.argv[1], {CPU_COUNT})):,}} jobs"
except queuegym.InputError as error:
    outcome = str(error).removeprefix(sys.argv[1])
peak_kib = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"{{time.process_time():7.1f}} s {{peak_kib * 1024 / 1e6:7,.0f}} MB  {{outcome}}")
"""


def measure_loading(label, path, limit_memory=False):
    print(f"{label:16}{path.stat().st_size / 1e6:6,.0f} MB file", end="", flush=True)
    subprocess.run([sys.executable, "-c", LOADER_SCRIPT, path, "limited" if limit_memory else "unlimited"], check=True)


def measure_rejections(path):
    """Measure the rejection of small gzip files that decompress to 8 GiB."""
    header, row = (f"{line}\n".encode() for line in format_swf(generate_jobs(1)))
    for label, prefix, repeated_bytes in (
        ("too many jobs", header, row),
        ("blank lines", header, b"\n"),
        ("one long line", header, b"1 "),
        ("too large", header, b";" * 999 + b"\n"),
        ("too large JSON", b'{"jobs": [', b"[],"),
    ):
        path.write_bytes(
            gzip.compress(prefix) + gzip.compress(repeated_bytes * (8 * MIB // len(repeated_bytes))) * 1024
        )
        measure_loading(label, path, limit_memory=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("formats", nargs="*", metavar="FORMAT", help=f"any of {', '.join(FORMATS)}, limits")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "log"
        for format_name in arguments.formats or (*FORMATS, "limits"):
            if format_name == "limits":
                measure_rejections(path)
            else:
                measure_loading(
                    format_name,
                    write_sample(format_name, path, arguments.jobs or JOB_COUNTS.get(format_name, 1_000_000)),
                )


if __name__ == "__main__":
    main()

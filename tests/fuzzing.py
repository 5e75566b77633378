"""A mutation fuzzer for the file parsers. `benchmarks/fuzz.py` runs it for many iterations."""

import gzip
import random
import re

from queuegym import InputError, load_etc, load_tasks, load_workload
from queuegym.workloads.grid_loading import read_sites
from queuegym.workloads.sites import read_machines

from log_samples import CPU_COUNT, FORMATS, SACCT_FIELDS, write_sample

JOB_COUNT = 9
MUTATION_TOKENS = (
    *(b"", b" ", b"\t", b"\n", b"\r", b"\0", b"\xff", b"\xc2\xa0", b"\xe2\x80\xa8", "２²٣☃".encode(), "٣".encode()),
    *(bytes([byte]) for byte in b"\"',;|:.-+=#/\\_[]{}*KTZ0"),
    *(b"e9", b"e999", b"9" * 25, b"9" * 5000, b"nan", b"inf", b"-1", b"null", b"true", b"now", b"Unknown", b"[]"),
    *(
        b"1,5",
        b"1.000",
        b"1:30",
        b"2-03",
        b"2K",
        b"+01:00",
        b"31/01/2024 12:00",
        b"01/02/24",
        b"0001-01-01",
        b"\\ud800",
    ),
    *(b"Total", b"12.batch", b"12_[1-3]", b"(min)", b"; MaxProcs: ", b"; TimeZoneString: ", b"; UnixStartTime: "),
)
OTHER_PARSERS = {
    "etc": (b"3 2\n1.5\n2\n30\n4\n5\n6.25\n", load_etc),
    "tasks": (b"name,width,work,limit,submit\na,1,5,3,0\nb,2,4,9,1\nc,1,2,0,7\n", lambda path: load_tasks(path, 4)),
    "machines": (b"0\tone\t2\t4\t1\t99\n1\ttwo\t3\t1\t2\t99\n", read_machines),
    "sites": (b'[[site]]\nname = "a"\ncpus = 4\nspeed = 1.5\ntimezone = "Asia/Tokyo"\ndelay = "5min"\n', read_sites),
}
PARSERS = (*FORMATS, "headerless", *OTHER_PARSERS)


class Fuzzer:
    """A fuzzer for one parser. After a failure, `path` contains the failing input."""

    def __init__(self, parser, directory, seed):
        self.parser, self.path, self.random = parser, directory / parser, random.Random(seed)
        self.columns = SACCT_FIELDS if parser == "headerless" else None
        if parser in OTHER_PARSERS:
            self.original = OTHER_PARSERS[parser][0]
            return
        self.original = write_sample("sacct" if self.columns else parser, self.path, JOB_COUNT).read_bytes()
        if self.columns:
            self.original = self.original.partition(b"\n")[2]
        self.expected = self._list_jobs(self._load(self.original))

    def run_iteration(self):
        """Load one mutated file. Return True if the result is valid and False on an InputError; otherwise raise."""
        try:
            if self.parser in (*OTHER_PARSERS, "parquet") or self.random.random() < 0.5:
                self._mutate_file()
            else:
                self._mutate_one_job()
        except InputError as error:
            if str(self.path) not in str(error) and self.parser not in OTHER_PARSERS:
                raise  # the message must name the file
            return False
        return True

    def _mutate_file(self):
        contents = self._mutate(self.original)
        if self.random.random() < 0.1:
            contents = contents[: self.random.randrange(len(contents) + 1)]
        if self.random.random() < 0.05:
            contents = self.random.choice([bytes, self._mutate])(gzip.compress(contents, mtime=0))
        self._load(contents)

    def _mutate_one_job(self):
        """Mutate one job's line, and assert that all other jobs are unchanged."""
        lines, job_index = self.original.split(b"\n"), self.random.randrange(JOB_COUNT)
        index = job_index + (self.parser not in ("pbs", "headerless"))
        lines[index] = self._mutate(lines[index])
        other_jobs = self.expected[:job_index] + self.expected[job_index + 1 :]
        assert set(other_jobs) <= set(self._list_jobs(self._load(b"\n".join(lines))))

    def _mutate(self, contents):
        for _ in range(self.random.randint(1, 3)):
            index = self.random.randrange(len(contents) + 1)
            if self.parser == "parquet":  # keep the length, or only the footer check would be exercised
                span, token = (index, index + 1), self.random.randbytes(1)
            else:
                cells = [cell.span() for cell in re.finditer(rb"[^\s,;|=]+", contents)] or [(0, 0)]
                span = self.random.choice(
                    [(index, index), (index, index + 1), (index, index + 12), self.random.choice(cells)]
                )
                token = self.random.choice(MUTATION_TOKENS)
            contents = contents[: span[0]] + token + contents[span[1] :]
        return contents

    def _load(self, contents):
        self.path.write_bytes(contents)
        if self.parser in OTHER_PARSERS:
            return OTHER_PARSERS[self.parser][1](self.path)
        log = load_workload(self.path, CPU_COUNT, columns=self.columns)
        jobs = log.jobs
        assert len(jobs) + sum(log.summary.dropped.values()) == log.summary.rows
        assert jobs["run"].between(1, jobs["request"]).all()
        assert jobs["cpus"].between(1, CPU_COUNT).all()
        assert jobs["submit"].is_monotonic_increasing
        assert jobs["submit"].min() >= 0 <= log.week_offset
        assert jobs["wait"].min() >= -1
        assert all(jobs[label].between(-1, len(names) - 1).all() for label, names in log.names.items())
        return log

    @staticmethod
    def _list_jobs(log):
        return list(log.jobs[["job_id", "submit", "wait", "run", "request", "cpus"]].itertuples(index=False))

"""Sites, their validation, and the reader of Alea's `.machines` files."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from queuegym.errors import InputError, validate_integer, validate_positive
from queuegym.io.table import detect_delimiter, is_comment, read_lines, split_line
from queuegym.units import MAX_CPUS, MAX_DURATION, parse_duration
from queuegym.workloads.timezones import normalize_timezone

MAX_SITES = 1000
MAX_MACHINES_LINES = 100 * MAX_SITES
SPEED_RANGE = (0.001, 1000.0)


@dataclass(frozen=True)
class Site:
    """A pool of identical CPUs.

    Args:
        name: A name that is unique within the grid.
        cpus: The CPU count.
        speed: The speed relative to the machine on which the log was recorded. Run times are divided by it.
        timezone: An IANA name or a UTC offset. Defaults to the time zone of the log.
        peak_price: The price of one CPU-hour from 08:00 to 23:00 local time.
        off_peak_price: The price of one CPU-hour at other times. Defaults to `peak_price`.
        delay: The time to transfer a job from another site, in seconds or as a duration such as `15min`.
        partition: The partition of the log whose jobs have this site as their home.

    Raises:
        InputError: An argument is out of range, or `timezone` is unknown.
    """

    name: str
    cpus: int
    speed: float = 1.0
    timezone: str | None = None
    peak_price: float = 1.0
    off_peak_price: float | None = None
    delay: int | str = 0  # `__post_init__` converts a string to seconds
    partition: int | str | None = None

    def __post_init__(self) -> None:
        label = f"Site '{self.name}'"
        validate_integer(f"{label}: cpus", self.cpus, 1, MAX_CPUS)
        min_speed, max_speed = SPEED_RANGE
        if not min_speed <= validate_positive(f"{label}: speed", self.speed) <= max_speed:
            raise InputError(f"{label}: speed must be in [{min_speed}, {max_speed:.0f}], got {self.speed!r}.")
        for name, price in zip(("peak_price", "off_peak_price"), self.prices, strict=True):
            if price != 0:
                validate_positive(f"{label}: {name}", price)
        object.__setattr__(self, "delay", parse_duration(f"{label}: delay", self.delay))
        if self.timezone is not None:
            try:
                object.__setattr__(self, "timezone", normalize_timezone(str(self.timezone).strip().replace(" ", "_")))
            except InputError as error:
                raise InputError(f"{label}: {error}") from None

    @property
    def prices(self) -> tuple[float, float]:
        """The peak price and the off-peak price."""
        return self.peak_price, self.peak_price if self.off_peak_price is None else self.off_peak_price

    def scale_durations(self, seconds: NDArray[np.int64]) -> NDArray[np.int64]:
        """Convert the logged durations `seconds` to durations at this site's speed, rounded up."""
        return np.minimum(np.ceil(seconds / self.speed), MAX_DURATION).astype(np.int64)


def validate_sites(sites: tuple[Site, ...]) -> None:
    validate_integer("The number of sites", len(sites), 1, MAX_SITES)
    names = set()
    for site in sites:
        if not isinstance(site, Site):
            raise InputError(f"{site!r} is not a site. Pass a list of queuegym.Site, or the path of a sites file.")
        if site.name in names:
            raise InputError(f"Two sites are named '{site.name}'. Site names must be unique.")
        names.add(site.name)


def read_machines(path: Path) -> list[Site]:
    """Read the sites of an Alea `.machines` file. Its first columns are id, name, nodes, CPUs per node, speed."""
    sites: list[Site] = []
    lines = [
        (line_number, line) for line_number, line in islice(read_lines(path), MAX_MACHINES_LINES) if line[0] != ";"
    ]
    validate_integer(f"{path}: the number of lines", len(lines), 0, MAX_MACHINES_LINES - 1)
    delimiter = detect_delimiter([line for _, line in lines if line[:2] != "# "])
    for line_number, line in lines:
        fields = split_line(line, delimiter)
        is_header = not sites and not any(field[:1].isdecimal() for field in fields[:1] + fields[2:4])
        if is_comment(line, delimiter) or re.match(r"#\d", line) or not any(fields) or is_header:
            continue
        try:
            _, name, *numbers = fields
            node_count, cpus_per_node, speed = (float(number.replace(",", ".")) for number in numbers[:3])
            if not (node_count.is_integer() and cpus_per_node.is_integer()):
                raise InputError("The counts of nodes and of CPUs per node must be integers.")
            sites.append(Site(name, validate_integer("nodes", int(node_count), 1) * int(cpus_per_node), speed))
            validate_integer("The number of sites", len(sites), 1, MAX_SITES)
        except ValueError as error:
            cause = error if isinstance(error, InputError) else "The line cannot be parsed as a site."
            raise InputError(
                f"{path}, line {line_number}: {cause} Expected: id, name, nodes, CPUs per node, speed."
            ) from None
    if not sites:
        raise InputError(f"{path} lists no site. Expected one per line: id, name, nodes, CPUs per node, speed.")
    return sites

"""Parsing specific to `sacct`: job steps, states, array task ids, and node counts such as 2K."""

import numpy as np
from numpy.typing import NDArray

from queuegym.workloads.formats.column import TEXT_DTYPE, Column, Floats, is_in, match_pattern, replace_pattern
from queuegym.workloads.formats.headings import normalize_heading
from queuegym.workloads.formats.labels import parse_integer_label
from queuegym.workloads.formats.raw import Mask

ID_HEADINGS = ("jobid", "jobidraw")
_CPU_HEADINGS = ("ncpus", "alloccpus", "reqcpus")
_STEP_ID = r"(?i:\d[\d_+]*\.(?:(?:\d+|batch|extern|interactive|tbd)(?:\+\d+)?|\w*\+))"  # the last: truncated
_SUFFIX = r"\..*"
_NAMED_STEP = r".*\.[A-Za-z].*"
_UNFINISHED = r"(?i:pending|running|suspended|queued|held|pd)"
_PLAIN_ID = r"\d{1,18}(?:\.[A-Za-z].*)?"  # 12, or PBS's 12.server
_SUFFIX_MULTIPLIERS = {"k": 1024, "m": 1024**2}


def find_step_rows(columns: dict[str, Column]) -> Mask:
    """Return the mask of the rows that describe a job step, such as `12.batch` or `12.0`."""
    steps = np.zeros(len(columns["submit"].cells), bool)
    may_be_steps = ~steps
    ids = columns.get("job_id") or columns.get("raw_id")
    if ids and ids.cells.dtype.kind in "iu":
        return steps
    headings = {normalize_heading(column.heading) for column in columns.values()}
    is_sacct = "submit" in headings and not headings.isdisjoint(_CPU_HEADINGS)
    if ids and not ids.is_numeric:
        has_step_suffix = match_pattern(ids.texts, _STEP_ID)
        # 12.0 may also be job 12 as a float, so require a named step or a row for the parent job.
        parents = replace_pattern(ids.texts[has_step_suffix], _SUFFIX)
        if len(parents) and (
            match_pattern(ids.texts[has_step_suffix], _NAMED_STEP).any() or is_in(ids.texts, parents).any()
        ):
            steps = ids.expand_to_rows(has_step_suffix)
        elif is_sacct and match_pattern(ids.texts, r"[\d_+]+").any():  # three digits may follow a thousands separator
            steps = ids.match_rows(r"[\d_+]+\.\d\d?")
        # A trailing + marks an id that is truncated to the column width.
        may_be_steps = ids.expand_to_rows(has_step_suffix | match_pattern(ids.texts, r".*\+"))
    if may_be_steps.any():
        # A step has no user or partition. It has no limit either, unless srun --time gave it one (Slurm 25.05).
        blank_masks = [_find_blank_cells(columns[name]) for name in ("user", "partition") if name in columns]
        blank_masks = [blank for blank in blank_masks if not blank.all()]
        has_timelimit = "request" in columns and normalize_heading(columns["request"].heading).startswith("timelimit")
        if blank_masks and has_timelimit and not is_sacct:
            blank_masks.append(_find_blank_cells(columns["request"]))
        if blank_masks and (is_sacct or has_timelimit):
            steps = steps | may_be_steps & np.logical_and.reduce(blank_masks)
    return steps


def _find_blank_cells(column: Column) -> Mask:
    """Return the mask of the empty cells. Values such as UNLIMITED or a user named unknown are not empty."""
    if column.is_numeric:
        return np.isnan(column.read_numbers())
    return match_pattern(column.cells.astype(TEXT_DTYPE).fillna(""), r"\s*")


def find_resized_rows(state: Column) -> Mask:
    """Return the mask of the rows that end because the job was resized. Its next row starts at that time."""
    return np.zeros(len(state.cells), bool) if state.is_numeric else state.match_rows("(?i:resizing|rs)")


def find_unfinished_rows(state: Column) -> Mask:
    return np.zeros(len(state.cells), bool) if state.is_numeric else state.match_rows(_UNFINISHED)


def find_task_range_rows(ids: Column) -> Mask:
    """Return the mask of the rows that represent several array tasks, such as `12_[1-40]`."""
    return np.zeros(len(ids.cells), bool) if ids.is_numeric else ids.match_rows(r"\d+_\[.*[-,].*")


def parse_job_ids(ids: Column) -> tuple[NDArray[np.int64], Mask]:
    """Return integer job ids and the mask of the renumbered rows. Ids such as `12_3` follow the highest id."""
    if ids.is_numeric:
        is_plain_row = np.abs(ids.read_numbers()) < 2**62
        numbers = ids.cells.where(is_plain_row, 0).to_numpy(np.int64, copy=True)
    else:
        texts = ids.texts.copy()
        if (is_formatted := match_pattern(texts, r"\d+[., ][\d., ]*(?:[eE][-+]\d+)?")).any():
            texts.loc[is_formatted] = texts[is_formatted].map(lambda text: str(parse_integer_label(text)))
        is_plain = match_pattern(texts, _PLAIN_ID)
        digits = replace_pattern(texts.where(is_plain, "0"), _SUFFIX)
        is_plain_row, numbers = (
            ids.expand_to_rows(is_plain),
            ids.expand_to_rows(digits.astype("int64[pyarrow]").to_numpy(np.int64)),
        )
    numbers[~is_plain_row] = numbers.max(initial=0) + 1 + np.arange((~is_plain_row).sum())
    return numbers, ~is_plain_row


def read_sizes(column: Column) -> tuple[Floats, Mask]:
    """Return the job sizes and the mask of the rounded ones.

    `sacct` prints CPU counts as integers. Node counts, which `cpus=NNodes` selects, go through Slurm's
    `convert_num_unit` and may have a binary suffix: 2K is 2,048.
    """
    if column.is_numeric:
        return column.read_numbers(), np.zeros(len(column.cells), bool)
    texts = column.texts
    has_suffix = match_pattern(texts, r"\d{1,9}(?:\.\d+)?[KMkm]")
    sizes = column.parse_numbers(texts.mask(has_suffix, ""), "a CPU count")
    sizes[has_suffix] = [
        float(text[:-1]) * _SUFFIX_MULTIPLIERS[text[-1].lower()] for text in texts[has_suffix].tolist()
    ]
    return column.expand_to_rows(np.where(has_suffix, sizes.round(), sizes)), column.expand_to_rows(
        has_suffix & (sizes != sizes.round())
    )

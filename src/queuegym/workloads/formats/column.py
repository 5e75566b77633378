"""A column of an input table, and the parsing of its cells as numbers."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from queuegym.errors import InputError
from queuegym.workloads.formats.raw import Mask, format_row_location

type Floats = NDArray[np.float64]  # NaN where a value is missing

TEXT_DTYPE = pd.StringDtype("pyarrow")  # a tenth of the memory of Python's strings, and matched in compiled code
# Slurm prints the second group for time limits, and truncates Partition_Limit without --parsable.
MISSING_VALUES = (
    *("", "-", "unknown", "none", "null", "nan", "nat", "na", "n/a"),
    *("unlimited", "partition_limit", "partition+", "invalid", "infinite", "inf", "infinity"),
)
_MISSING_VALUE_PATTERN = f"(?i:{'|'.join(map(re.escape, MISSING_VALUES))})"
_SAMPLE_ROWS = 5000
_DECIMAL_POINT_PATTERN = r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?"
_DECIMAL_COMMA_PATTERN = r"[-+]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?(?:[eE][-+]?\d{1,2})?"
_SPACE_GROUPED_PATTERN = r"[-+]?\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?"


@dataclass(frozen=True)
class Column:
    """A column of any dtype. Text is parsed once per distinct value, then broadcast by `expand_to_rows`."""

    source: str
    heading: str
    cells: pd.Series[Any]
    unit: str = ""
    decimal_point: bool = True  # False if 1.234 could also mean 1234

    @property
    def is_numeric(self) -> bool:
        return self.cells.dtype.kind in "iufb"

    @cached_property
    def _factorized(self) -> tuple[NDArray[np.intp], pd.Series[str]]:
        sample = self.cells.iloc[:_SAMPLE_ROWS]
        if self.cells.dtype == TEXT_DTYPE and sample.nunique() > 0.95 * _SAMPLE_ROWS:  # mostly unique: skip hashing
            codes, texts = np.arange(len(self.cells)), self.cells.reset_index(drop=True).fillna("")
        else:
            try:
                codes, values = pd.factorize(self.cells, use_na_sentinel=False)
                texts = pd.Series(values).astype(TEXT_DTYPE).fillna("")
            except TypeError, ValueError, NotImplementedError:
                raise InputError(
                    f"{self.source}: {self.heading} contains lists or raw bytes. Use one number or string per cell."
                ) from None
        if (
            is_non_ascii := ~np.array(pc.string_is_ascii(pa.array(texts)), bool)
        ).any():  # no-break spaces, full-width digits
            texts[is_non_ascii] = [unicodedata.normalize("NFKC", text) for text in texts[is_non_ascii].tolist()]
        texts = texts.str.strip()
        return codes, texts.mask(match_pattern(texts, _MISSING_VALUE_PATTERN), "")

    @property
    def texts(self) -> pd.Series[str]:
        """The stripped values, usually deduplicated, with "" for each of `MISSING_VALUES`."""
        return self._factorized[1]

    def expand_to_rows(self, text_values: NDArray[Any]) -> NDArray[Any]:
        """Map `text_values`, which has one entry per element of `texts`, to one entry per row."""
        return text_values[self._factorized[0]]

    def match_rows(self, pattern: str) -> Mask:
        """Return the mask of the rows whose text fully matches `pattern`."""
        return self.expand_to_rows(match_pattern(self.texts, pattern))

    def reject_values(self, is_invalid: Mask, message: str) -> None:
        """Raise an `InputError` with `message` for the first row whose text is marked in `is_invalid`."""
        if is_invalid.any():
            raise self.make_error(int(self.expand_to_rows(is_invalid).argmax()), message)

    def make_error(self, row_index: int, message: str) -> InputError:
        value = str(self.cells.iloc[row_index]).strip()[:60]
        return InputError(
            f"{format_row_location(self.source, self.cells.index, row_index)}: {self.heading} is {value!r}, {message}"
        )

    def read_numbers(self) -> Floats:
        if self.is_numeric:
            return convert_to_floats(self.cells)
        return self.expand_to_rows(self.parse_numbers(self.texts, "a number"))

    def parse_numbers(self, texts: pd.Series[str], expected: str) -> Floats:
        """Parse `texts`, a copy of `self.texts` in which "" means NaN. All must use the same decimal separator."""
        if not match_pattern(texts, r"\d*").all():
            texts = texts.mask(match_pattern(texts, _SPACE_GROUPED_PATTERN), replace_pattern(texts, "[ ']"))
            has_decimal_point, has_decimal_comma = (
                match_pattern(texts, f"(?:{pattern})?") for pattern in (_DECIMAL_POINT_PATTERN, _DECIMAL_COMMA_PATTERN)
            )
            self.reject_values(
                ~has_decimal_point & ~has_decimal_comma,
                f"not {expected}. Correct it, or remove the row if it is not a job.",
            )
            if has_decimal_point.all() and has_decimal_comma.all() and not self.decimal_point:
                self.reject_values(
                    match_pattern(texts, ".*[.,].*"),
                    "whose separator could be for thousands or decimals. Write numbers without thousands separators, "
                    "and with more or fewer decimals than three.",
                )
            if has_decimal_point.all():
                texts = replace_pattern(texts, ",")
            else:
                if not has_decimal_comma.all():
                    self.reject_values(
                        ~has_decimal_point, "but other rows have a decimal point. Use one decimal separator."
                    )
                texts = replace_pattern(replace_pattern(texts, r"\."), ",", ".")
        return convert_to_floats(texts.mask(texts == "", "nan").astype("float64[pyarrow]"))


def convert_to_floats(numbers: pd.Series[Any]) -> Floats:
    """Return a float64 copy of `numbers`, with NaN for missing values."""
    return np.array(numbers.to_numpy(np.float64, na_value=np.nan), np.float64)


def match_pattern(texts: pd.Series[str], pattern: str) -> Mask:
    """Return the mask of the `texts` that fully match `pattern`. Unlike pandas, this never falls back to `re`."""
    return np.array(pc.match_substring_regex(pa.array(texts), f"^(?:{pattern})$"), bool)


def is_in(texts: pd.Series[str], value_set: pd.Series[str]) -> Mask:
    """Return `texts.isin(value_set)`, without iterating over `value_set` in Python."""
    return np.array(pc.is_in(pa.array(texts), pa.array(value_set)), bool)


def replace_pattern(texts: pd.Series[str], pattern: str, replacement: str = "") -> pd.Series[str]:
    return pd.Series(
        pd.array(pc.replace_substring_regex(pa.array(texts), pattern, replacement), TEXT_DTYPE), texts.index
    )

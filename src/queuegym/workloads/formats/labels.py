"""Integer encoding of user, group, queue and partition labels."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.workloads.formats.column import MISSING_VALUES
from queuegym.workloads.formats.raw import UNKNOWN

PUBLIC_LABELS = ("queue", "partition")  # written by name: they identify no person, and --queue-order needs them
_NUMBER = re.compile(r"[-+]?[0-9]{1,19}(?:[.,][0-9]{0,20})?(?:[eE][-+][0-9]{1,2})?")
_GROUPED_NUMBER = re.compile(r"[1-9][0-9]{0,2}(?:([., ])[0-9]{3})(?:\1[0-9]{3}){0,4}(?:[.,]0+)?")


def encode_labels(labels: pd.Series[Any], ignore_case: bool) -> tuple[NDArray[np.int64], Sequence[str]]:
    """Return an integer per label, and the names that the integers index.

    If all `labels` are integers, they are returned unchanged, with no names. Otherwise names are numbered from 0 in
    order of first occurrence, or in category order for an ordered categorical.
    """
    if labels.dtype == np.int64:
        return labels.to_numpy(), ()
    if isinstance(labels.dtype, pd.CategoricalDtype) and labels.dtype.ordered:
        codes, distinct = labels.cat.codes.to_numpy(np.intp), labels.cat.categories
    else:
        codes, distinct = pd.factorize(labels if labels.dtype != object else labels.astype(str).mask(labels.isna()))
    # A missing label has the code -1, which indexes the appended "".
    texts = [*(unicodedata.normalize("NFKC", str(label)).strip() for label in distinct.tolist()), ""]
    integers = [parse_integer_label(text) for text in texts]
    non_integer_texts = {text for text, integer in zip(texts, integers, strict=True) if integer is None}
    if len(non_integer_texts) < len(texts) and all(text.lower() in MISSING_VALUES for text in non_integer_texts):
        return np.array([UNKNOWN if integer is None else integer for integer in integers], np.int64)[codes], ()
    codes_by_name: dict[str, tuple[int, str]] = {}
    numbers = [
        codes_by_name.setdefault(text.casefold() if ignore_case else text, (len(codes_by_name), text))[0]
        if text and integer != UNKNOWN
        else UNKNOWN
        for text, integer in zip(texts, integers, strict=True)
    ]
    return np.array(numbers, np.int64)[codes], tuple(name for _, name in codes_by_name.values())


def decode_labels(numbers: pd.Series[int], names: Sequence[str]) -> pd.Categorical[str]:
    """Invert `encode_labels`."""
    return pd.Categorical.from_codes(numbers, pd.Index(names), ordered=True)


def parse_integer_label(text: str) -> int | None:
    """Parse an integer that may be formatted as 1234.0, 1,234 or 1.234E+03. Return None for other text."""
    if grouped := _GROUPED_NUMBER.fullmatch(text):
        text = text.replace(grouped[1], "")
    if not _NUMBER.fullmatch(text):
        return None
    number = Decimal(text.replace(",", "."))
    return int(number) if abs(number) < 2**62 and number == int(number) else None

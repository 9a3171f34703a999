"""Parsing the cells of a table as numbers, categories or missing values.

The parameter `na_values` holds the markers that `--missing` gives. They add to the default markers.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from numbers import Real

import numpy as np
import pandas as pd

SPREADSHEET_ERRORS = frozenset({"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"})
# These include pandas' markers, so that a DataFrame from `read_csv` is encoded like its file.
_NA_WORDS = {"NA", "N/A", "n/a", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "None"}
NA_STRINGS = SPREADSHEET_ERRORS | _NA_WORDS | {"", "?"}
# A numeric column has more markers, because none of them can be a category there.
NUMERIC_NA_STRINGS = frozenset({*map(str.lower, NA_STRINGS), "-", "--", ".", "-nan"})
_NUMBER_PATTERNS = {
    mark: re.compile(rf"[-+−]?(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][-+−]?\d+)?") for mark in ".,"
}
_CODE_LIST_PATTERN = re.compile(r"[1-9][0-9]?(, ?[1-9][0-9]?)*")
THOUSANDS_PATTERN = re.compile(r"[-+−]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?")


def parse_number(cell: object, decimal: str = ".") -> float | None:
    """Return the cell's value: NaN if it is missing, and None if it is not a finite number."""
    if isinstance(cell, str):
        text = cell.strip()
        if not _NUMBER_PATTERNS[decimal].fullmatch(text):
            return math.nan if text.lower() in NUMERIC_NA_STRINGS else None
        cell = float(text.replace("−", "-").replace(",", "."))
    if isinstance(cell, bool) or not isinstance(cell, float | Real | Decimal):
        return None
    return None if math.isinf(cell) else float(cell)


def is_number(cell: object, decimal_marks: str = ".,") -> bool:
    """Return whether the cell is a finite number with any of `decimal_marks`."""
    return any(
        (value := parse_number(cell, mark)) is not None and not math.isnan(value)
        for mark in decimal_marks
    )


def are_code_lists(values: Iterable[object]) -> bool:
    """Return whether the cells list the options of a multiple-choice question, as in "2,5".

    Such a list looks like a number with a decimal comma. It differs in that the column has few
    distinct options, and that no cell repeats an option.
    """
    lists = []
    for value in values:
        if pd.isna(value) is True or (text := format_cell(value).strip()) in NA_STRINGS:
            continue
        if not _CODE_LIST_PATTERN.fullmatch(text):
            return False
        lists.append(tuple(map(int, text.split(","))))
    multiple = {codes for codes in lists if len(codes) > 1}
    if not multiple or any(len(set(codes)) < len(codes) for codes in multiple):
        return False
    if max(map(len, multiple)) > 2:
        return True
    options, (firsts, lasts) = set().union(*lists), map(set, zip(*multiple, strict=True))
    is_ascending = all(first < last for first, last in multiple)
    return (
        max(options) <= 2 * len(options)
        and len(lists) >= 2 * len(set(lists))
        and min(len(firsts), len(lasts)) > 1
        and (is_ascending or firsts == lasts)
    )


def format_cell(cell: object) -> str:
    """Convert a cell to text. The float 1.0 becomes "1", as pandas may store integers as floats."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    return str(cell)


def normalize_cell(cell: object) -> str:
    """Convert a cell to stripped NFC text, so that strings that render alike are equal."""
    text = unicodedata.normalize("NFC", format_cell(cell))
    return text.replace("\N{NO-BREAK SPACE}", " ").strip()


def normalize_name(name: str) -> str:
    """Return a comparison key that ignores case, whitespace and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def normalize_category(text: str) -> str:
    """Return a key shared by a category's spellings. Short codes keep their case: AA is not Aa."""
    if _NUMBER_PATTERNS["."].fullmatch(text) and len(text) < 16:
        return str(parse_number(text))  # pandas parses 01 as 1 in a column without text
    key = normalize_name(text).removesuffix(".")
    return key if len(key) > 2 or key == "no" else text


@lru_cache
def _parse_na_values(na_values: tuple[str, ...]) -> tuple[set[str], list[float]]:
    """Return the comparison keys of `na_values`, and the values of those that are numbers."""
    numbers = []
    for text in na_values:
        with suppress(ValueError):  # unlike `parse_number`, this accepts -Inf
            numbers.append(float(text.replace("−", "-").replace(",", ".")))
    return set(map(normalize_name, na_values)), numbers


def is_missing(text: str, na_values: tuple[str, ...]) -> bool:
    """Return whether `text` is a default marker of a missing value or one of `na_values`."""
    return text in NA_STRINGS or is_given_marker(text, na_values)


def is_given_marker(text: str, na_values: tuple[str, ...]) -> bool:
    """Return whether `text` equals one of `na_values`, as text or as a number."""
    if not na_values:
        return False
    names, numbers = _parse_na_values(tuple(na_values))
    return normalize_name(text) in names or parse_number(text) in numbers


def mask_missing(values: np.ndarray, na_values: tuple[str, ...]) -> np.ndarray:
    """Replace the numbers among `na_values` with NaN."""
    _, numbers = _parse_na_values(tuple(na_values))
    return np.where(np.isin(values, np.array(numbers)), np.nan, values) if numbers else values


def factorize_column(column: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Return each row's code and the unique values, among which an empty cell is NaN."""
    cells = column.to_numpy(dtype=object, na_value=np.nan)
    try:
        codes, uniques = pd.factorize(cells, use_na_sentinel=False)
    except TypeError:  # Parquet can hold lists and records, which are unhashable
        codes, uniques = pd.factorize(np.array(list(map(format_cell, cells)), dtype=object))
    return codes, uniques.tolist()


def parse_numbers(column: pd.Series, decimal: str, na_values: tuple[str, ...] = ()) -> np.ndarray:
    """Convert a column to floats: NaN for a missing value, and infinity for an invalid one."""
    if column.dtype.kind in "iuf":
        return mask_missing(column.to_numpy(dtype=np.float64, na_value=np.nan), na_values)
    cells = column.to_numpy(dtype=object, na_value=np.nan)
    if decimal == "." and pd.api.types.infer_dtype(cells) in ("string", "floating"):
        with suppress(ValueError):  # pandas is much faster, if every cell is a valid number
            # This call only validates the cells, because pandas 2 parses just 17 digits.
            pd.to_numeric(cells)
            return mask_missing(cells.astype(np.float64), na_values)
    codes, uniques = factorize_column(column)
    numbers = [parse_number(value, decimal) for value in uniques]
    values = mask_missing(np.array(numbers, dtype=np.float64), na_values)  # None becomes NaN
    for code, value in enumerate(uniques):
        if numbers[code] is None and not is_missing(normalize_cell(value), na_values):
            values[code] = math.inf
    return values[codes]


def count_values(column: pd.Series) -> Counter[str]:
    """Count the column's values as normalized text. An empty cell counts as ""."""
    codes, uniques = factorize_column(column)
    counts: Counter[str] = Counter()
    for value, count in zip(uniques, np.bincount(codes).tolist(), strict=True):
        counts[normalize_cell(value)] += count
    return counts

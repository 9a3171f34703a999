"""Inferring the classes and their type, and rejecting a label column that does not hold classes.

| inference           | rule                                                 | overridden by |
| missing label       | an empty cell, NA and the like; ? among words        | --keep        |
| class order         | as declared, or else by value, or else as text       |               |
| continuous target   | many distinct numbers, fractional or rarely repeated | --category    |
| header read as data | the first row's class is a singleton                 | --header      |
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from reproduce.errors import ReproduceError
from reproduce.formatting import format_quoted
from reproduce.io import cells
from reproduce.io.names import resolve_column
from reproduce.io.schema import FRAME, PARQUET, LabelType
from reproduce.io.table import (
    get_column_name,
    get_declared_type,
    get_metadata,
    get_title,
    is_sparse,
)
from reproduce.options import TableOptions

MAX_CLASSES = 1_000
# These markers could be classes, as "NA" is for North America. "None" always counts as a class.
_AMBIGUOUS_NA_STRINGS = cells.NA_STRINGS - cells.SPREADSHEET_ERRORS - {"", "None"}
_MAX_GRADES = 20  # up to this many distinct numbers are always accepted as ordinal classes
_TYPES: dict[str, LabelType] = {"boolean": "boolean", "integer": "integer", "floating": "float"}


def infer_classes(table: pd.DataFrame, label_index: int, options: TableOptions) -> tuple[str, ...]:
    """Return the classes in order. Raises ReproduceError if no classifier should be fitted."""
    counts = cells.count_values(table.iloc[:, label_index])
    if options.header is None:
        _reject_ambiguous_header(table, label_index, counts)
    markers = _find_missing_labels(table, label_index, counts, options)
    counts = _count_classes(counts, markers, is_svmlight=is_sparse(table))
    is_categorical = _is_categorical(table, label_index, options)
    if problem := _find_class_problem(counts, options.test is not None, is_categorical):
        name = get_column_name(table, label_index)
        hint = describe_missing_labels(markers) if len(counts) < 2 else ""
        raise ReproduceError(f"{get_title(table)}, the label {name!r}: {problem}{hint}")
    return _order_classes(counts, table.iloc[:, label_index])


def describe_missing_labels(labels: Iterable[str]) -> str:
    """Return a sentence on how to keep those of the missing `labels` that could be classes."""
    names = format_quoted(sorted(_AMBIGUOUS_NA_STRINGS.intersection(labels)))
    return f" If {names} is a class, give the label to --keep." if names else ""


def _order_classes(classes: Collection[str], column: pd.Series) -> tuple[str, ...]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        declared = dict.fromkeys(map(cells.normalize_cell, column.cat.categories))
        names = [name for name in declared if name in classes]
        if names != sorted(names):  # pandas sorts by default, so that declares no order
            return tuple(names)
    names = sorted(classes)
    if all(map(cells.is_number, names)):
        names.sort(key=lambda name: cells.parse_number(name.replace(",", ".")) or 0)
    return tuple(names)


def _find_missing_labels(
    table: pd.DataFrame, index: int, labels: Collection[str], options: TableOptions
) -> set[str]:
    # A number that marks a missing feature value, such as 0, may still be a class.
    given = {cells.normalize_name(text) for text in options.missing if not cells.is_number(text)}
    markers = {
        "",
        *cells.SPREADSHEET_ERRORS,
        *(x for x in labels if cells.normalize_name(x) in given),
    }
    is_declared = get_declared_type(table, index, table.dtypes.iloc[index]) in ("category", "text")
    if is_declared or _is_selected(table, index, options.keep):
        return markers
    ambiguous = _AMBIGUOUS_NA_STRINGS.intersection(labels)
    if any(re.fullmatch(r"\W", name) for name in set(labels) - ambiguous):
        ambiguous -= {"?"}  # other classes are symbols, so "?" is a class too
    return markers | ambiguous


def _count_classes(counts: Counter[str], markers: set[str], *, is_svmlight: bool) -> Counter[str]:
    """Remove the `markers` of missing labels from the value `counts`, and merge 1.0 into 1."""
    counts = Counter({name: count for name, count in counts.items() if name not in markers})
    for name in list(counts):
        canonical = re.sub(r"(?<=\d)\.0+$", "", name)
        if is_svmlight and cells.is_number(name, "."):
            canonical = cells.format_cell(cells.parse_number(name))  # +1 is the number 1
        if canonical != name and (canonical in counts or is_svmlight):
            counts[canonical] += counts.pop(name)
    return counts


def _is_selected(table: pd.DataFrame, index: int, references: Sequence[str]) -> bool:
    return not is_sparse(table) and any(resolve_column(table, r) == index for r in references)


def _is_categorical(table: pd.DataFrame, index: int, options: TableOptions) -> bool:
    """Return whether `--category` or the source declares the label column categorical."""
    if is_sparse(table):
        return bool(options.category)
    is_forced = _is_selected(table, index, options.category)
    return is_forced or get_declared_type(table, index, table.dtypes.iloc[index]) == "category"


def infer_label_type(table: pd.DataFrame, label_index: int, classes: tuple[str, ...]) -> LabelType:
    """Return the label's declared type, or else the type that pandas would parse."""
    if get_metadata(table).layout.format in (FRAME, PARQUET):
        values = table.iloc[:, label_index].dropna().to_numpy(dtype=object)
        return _TYPES.get(pd.api.types.infer_dtype(values), "text")
    if sorted(map(str.lower, classes)) == ["false", "true"]:
        return "boolean"
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in classes):
        return "integer"
    numbers = {cells.parse_number(name) for name in classes if cells.is_number(name, ".")}
    if len(numbers) == len(classes) and any("." in name for name in classes):
        return "float"
    return "text"


def _find_class_problem(counts: Counter[str], has_test: bool, is_categorical: bool) -> str | None:
    row_count, singletons = counts.total(), sum(count == 1 for count in counts.values())
    if not counts:
        return "no row has a label. Check --label."
    if len(counts) == 1:
        return (
            f"every row has the class {format_quoted(counts)}, and at least two classes are "
            "needed. Check --label."
        )
    if not is_categorical and _is_continuous(counts):
        return (
            f"{len(counts):,} different numbers in {row_count:,} rows look like a measurement, "
            "not classes. Check --label, or put the values into a few named ranges. If they are "
            "codes, pass the label to --category too."
        )
    if len(counts) > MAX_CLASSES:
        return f"{len(counts):,} classes are above the limit of {MAX_CLASSES:,}. Check --label."
    if not has_test and (singletons == row_count or singletons > max(_MAX_GRADES, row_count / 2)):
        return (
            f"{singletons:,} of {row_count:,} rows have a class of their own, so they cannot be "
            "tested. Check --label."
        )
    if multiline := format_quoted([name for name in counts if "\n" in name][:1]):
        return f"the label {multiline} spans several lines. Check the quotes around it."
    return None


def _is_continuous(counts: Counter[str]) -> bool:
    if len(counts) <= _MAX_GRADES or not all(map(cells.is_number, counts)):
        return False
    values = np.array([cells.parse_number(name.replace(",", ".")) for name in counts], dtype=float)
    if (values != np.floor(values)).any():
        return True
    # Integer class codes are nearly consecutive, or else have several rows each.
    return bool(np.ptp(values) > 1.2 * len(values) and np.median(list(counts.values())) < 4)


def _reject_ambiguous_header(table: pd.DataFrame, label_index: int, counts: Counter[str]) -> None:
    """Raise ReproduceError if the first row was read as data but may be a numeric header."""
    metadata = get_metadata(table)
    if metadata.layout.has_header or metadata.label_index is not None or table.shape[1] < 3:
        return
    label = cells.normalize_cell(table.iloc[0, label_index])
    values = [cells.parse_number(cell, metadata.layout.decimal) for cell in table.iloc[0]]
    is_range = values == list(range(len(values)))  # pandas' default column labels
    min_other_count = min((counts[name] for name in counts if name != label), default=0)
    steps = np.diff(np.delete(np.array(values, dtype=float), label_index))
    is_evenly_spaced = steps[0] > 0 and (steps == steps[0]).all()  # such as wavelengths
    if is_range or (counts[label] == 1 and (is_evenly_spaced or min_other_count > 1)):
        raise ReproduceError(
            f"{metadata.title}, row {table.index[0]} could be a header or data. Give "
            f"--header {table.index[0]} if it is the header, and --header 0 if it is data."
        )

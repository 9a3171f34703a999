"""Inferring each column's role from the training table and the options.

A declared type is trusted. Otherwise the first matching rule gives the role and its reason.

| rule              | role     | overridden by |
| counters, totals  | left out | --keep        |
| row numbers       | left out | --keep        |
| named like an id  | left out | --keep        |
| record numbers    | left out | --keep        |
| dates             | left out | --keep        |
| constant          | left out | --keep        |
| lists such as 2,5 | category | --number      |
| mostly numbers    | number   | --category    |
| names, free text  | left out | --keep        |
| other text        | category | --number      |
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from msgspec import structs

from reproduce.errors import UsageError
from reproduce.formatting import format_rows
from reproduce.io import cells
from reproduce.io.names import describe_duplicate_name, format_column_names, resolve_column
from reproduce.io.schema import DROPPED, Column
from reproduce.io.table import (
    ColumnType,
    find_nonblank_columns,
    get_column_name,
    get_declared_type,
    get_metadata,
    get_title,
    is_sparse,
    raise_problems,
)
from reproduce.options import TableOptions

# These are values of `Column.reason`. Results store them, so their text must not change.
ROW_NAMES, NO_VALUES = "it names the rows", "it has no values"
SAMPLE_SHEET = "it comes from the sample sheet"
_CONSTANT, _DATES = "it has the same value in every row", "it holds dates or times"
_FORMAT_LABEL = "the format puts it there"

_COMPATIBLE = {
    ("label", "category"),
    ("label", "keep"),
    ("group", "drop"),
    ("keep", "category"),
    ("keep", "number"),
}
# The special counters of HTSeq and of STAR.
_READ_COUNTERS = {
    "__no_feature",
    "__ambiguous",
    "__too_low_aQual",
    "__not_aligned",
    "__alignment_not_unique",
    "N_unmapped",
    "N_multimapping",
    "N_noFeature",
    "N_ambiguous",
}
_TOTAL_NAMES = "total", "totals", "grand total", "sum"
_MIN_ID_ROWS = 10  # fewer rows cannot show that a column is an identifier
_MAX_LEVELS = 12  # the most values of an ordinal scale with numbers and text, such as 2, 4, "more"
ID_NAME_PATTERN = re.compile(
    r"(?i:(^|[\W_])(id|uid)$|^id[\W_]|^(index|row[\W_]?(names?)?|unnamed: 0)$)|[a-z]I[dD]$"
)
# This pattern is weaker evidence of an identifier, because a name like "lipid" matches too.
_RECORD_NAME_PATTERN = re.compile(r"(?i)(id|no|nr|num|number|record|serial|accession|#)\.?$")
# A lack of class changes between adjacent values is evidence only if chance would give this many.
_MIN_EXPECTED_CHANGES = 15
_DATE_PATTERN = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/.])\d\d?\2(\d\d){1,2}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}"
    r"|[A-Za-z]{3,9}\.? \d\d?, \d{4})([T ,].*)?|\d\d?:\d\d:\d\d.*"
)
# A number, optionally with thousands separators, a currency, an inequality sign or a unit.
_QUANTITY_PATTERN = re.compile(
    r"-?[$€£¥<>≤≥~(]?\s?[-+−]?\d[\d.,'’\s]{0,30}[^\d\s]{0,8}|-?(?i:inf|infinity)"
)


def get_column_references(options: TableOptions) -> dict[str, Sequence[str]]:
    """Return the names or positions given to each option that selects columns."""
    return {
        "label": [] if options.label is None else [options.label],
        "group": [] if options.group is None else [options.group],
        "drop": options.drop,
        "keep": options.keep,
        "category": options.category,
        "number": options.number,
    }


def resolve_column_options(
    table: pd.DataFrame, options: TableOptions
) -> tuple[int, dict[int, str]]:
    """Return the label's index and each selected column's option. Raises UsageError on conflict."""
    metadata, title = get_metadata(table), get_title(table)
    if is_sparse(table):
        if options.group is not None:
            raise UsageError(f"--group needs a column, and {title} is svmlight, which has none.")
        return 0, {0: "label"}
    references, column_options = get_column_references(options), {}
    if metadata.label_index is not None:
        references["label"], column_options = [], {metadata.label_index: "label"}
    elif options.label is None:
        choices = f"one of {format_column_names(table)}"
        raise UsageError(
            f"say with --label which column of {title} holds the classes: "
            f"{choices if metadata.layout.has_header else 'its position'}."
        )
    hint = ""
    if not metadata.layout.transposed:
        hint += " If each column is a sample, add --transpose."
    if options.samples is None:
        hint += " If the classes are in a second file, give it with --samples."
    for option in references:
        for reference in references[option]:
            index = resolve_column(table, reference, hint if option == "label" else "")
            previous = column_options.setdefault(index, option)
            if previous != option and (previous, option) not in _COMPATIBLE:
                raise UsageError(f"column {index + 1} is both --{previous} and --{option}.")
            if previous == "keep":
                column_options[index] = option
    label_index = next(index for index, option in column_options.items() if option == "label")
    return label_index, column_options


def infer_columns(
    table: pd.DataFrame, y: np.ndarray, column_options: dict[int, str], na_values: tuple[str, ...]
) -> dict[int, Column]:
    """Return a uniquely named Column for each nonblank or selected column, by index."""
    metadata, names = get_metadata(table), _assign_names(table, column_options)
    columns, decimal = {}, metadata.layout.decimal
    # A transposed table's features are measurements, so they are not checked for record numbers.
    record_labels = None if metadata.layout.transposed else y
    # The constructor drops `attrs`, which pandas would otherwise copy for each column.
    for index, (header_name, values) in enumerate(pd.DataFrame(table).items()):
        if index not in names:
            continue
        name, option = names[index], column_options.get(index)
        if option in ("label", "group"):
            reason = _FORMAT_LABEL if index == metadata.label_index else f"of --{option}"
            column = Column(
                name=name, role="label" if option == "label" else "group", reason=reason
            )
        elif option == "drop":
            column = _exclude_column(name, DROPPED)
        elif option is None and index in metadata.sample_columns:
            column = _exclude_column(name, SAMPLE_SHEET if index else ROW_NAMES)
        elif metadata.layout.has_header and not header_name:
            column = _exclude_column(name, ROW_NAMES)
        elif option is None and name in _READ_COUNTERS:
            column = _exclude_column(name, "it counts reads that were assigned to no gene")
        elif option is None and metadata.layout.transposed and name.lower() in _TOTAL_NAMES:
            column = _exclude_column(name, "it is named like a total of the other features")
        else:
            declared_type = get_declared_type(table, index, values.dtype)
            column = _infer_column(
                name, values, record_labels, declared_type, option, decimal, na_values
            )
            if index in metadata.sample_columns:
                column = structs.replace(column, is_covariate=True)
        columns[index] = column
    return columns


def make_sparse_columns(table: pd.DataFrame, drop: Sequence[str]) -> tuple[Column, ...]:
    """Return svmlight's label column, and a feature for each index that occurs in the file."""
    indices, dropped = get_metadata(table).sparse_indices, set()
    for reference in drop:
        digits = reference.strip().lower().removeprefix("x")
        if not (digits.isdecimal() and len(digits) < 19):
            raise UsageError(
                f"{get_title(table)} has no column {reference!r}. Its features are x1, x2, ..."
            )
        is_position = digits == reference.strip()
        dropped.add(int(digits) - 1 if is_position and 0 in indices[:1] else int(digits))
    features = (
        _exclude_column(f"x{index}", DROPPED) if index in dropped else Column(name=f"x{index}")
        for index in indices.tolist()
    )
    return Column(name="label", role="label", reason=_FORMAT_LABEL), *features


def _exclude_column(name: str, reason: str) -> Column:
    return Column(name=name, role="left out", reason=reason)


def _assign_names(table: pd.DataFrame, column_options: dict[int, str]) -> dict[int, str]:
    metadata, header = get_metadata(table), table.columns.tolist()
    reserved = {i for i, option in column_options.items() if option in ("label", "group", "drop")}
    candidates = [index for index in find_nonblank_columns(table) if index not in reserved]
    if metadata.layout.has_header:
        raise_problems(list(_find_naming_problems(table, candidates, column_options)))
        names = {index: header[index] or get_column_name(table, index) for index in candidates}
    elif metadata.label_index is not None:
        names = {index: header[index] for index in candidates}
    else:
        names = {index: f"x{number}" for number, index in enumerate(candidates, 1)}
    candidate_names = set(names.values())
    for index in reserved:
        name = get_column_name(table, index)
        names[index] = f"{name} ({index + 1})" if name in candidate_names else name
    return names


def _find_naming_problems(
    table: pd.DataFrame, candidates: list[int], column_options: dict[int, str]
) -> Iterator[str]:
    title, names = get_title(table), table.columns.tolist()
    first_named = next((index for index, name in enumerate(names) if name), 0)
    first_indices: dict[str, int] = {}
    for index in candidates:
        name = names[index]
        # Only row names, which precede the named columns, may lack a name.
        if not name and (index > first_named or index in column_options):
            yield (
                f"{title}: column {index + 1} has no name in the header, but values in "
                f"{format_rows(table.iloc[:, index].dropna().index)}. Name it, or leave it out "
                f"with --drop {index + 1}."
            )
        elif name and first_indices.setdefault(name, index) != index:
            yield describe_duplicate_name(title, [first_indices[name], index], name)


def _infer_column(
    name: str,
    column: pd.Series,
    y: np.ndarray | None,
    declared_type: ColumnType | None,
    option: str | None,
    decimal: str,
    na_values: tuple[str, ...],
) -> Column:
    """Apply the module's rules to one column. `option` is "keep", "category", "number" or None."""
    is_forced = option in ("category", "number")
    known_type = option if is_forced else declared_type
    type_reason = f"of --{option}" if is_forced else "the table declares so" if known_type else ""
    if (
        not known_type
        and column.dtype.kind == "O"
        and cells.are_code_lists(column.to_numpy(object))
    ):
        known_type, type_reason = "text", "it holds lists of options"
    if known_type in (None, "number"):
        values = cells.parse_numbers(column, decimal, na_values)
        if known_type or not np.isinf(values).any():
            observed = values[~np.isnan(values)]
            if not len(observed):
                return _exclude_column(name, NO_VALUES)
            if not option and (reason := _find_numeric_exclusion(name, observed, len(values))):
                return _exclude_column(name, reason)
            is_suspect = not option and _RECORD_NAME_PATTERN.search(name)
            if is_suspect and y is not None and is_issued_by_class(values, y):
                return _exclude_column(name, "it is named like an id, and runs class by class")
            return Column(name=name, reason=type_reason)

    counts = cells.count_values(column)
    is_missing = cells.is_given_marker if declared_type == "category" else cells.is_missing
    counts = Counter(
        {text: n for text, n in counts.items() if text and not is_missing(text, na_values)}
    )
    if not counts:
        return _exclude_column(name, NO_VALUES)
    is_date = known_type == "date" or (known_type != "category" and _are_date_strings(counts))
    if known_type is None and not is_date and _are_mostly_numbers(counts):
        # `encode_table` reports the values that are not numbers.
        return Column(name=name, reason="most of its values are numbers")
    reason = _DATES if is_date else _find_text_exclusion(counts, len(column), known_type)
    if reason and not option:
        return _exclude_column(name, reason)
    categories = tuple(sorted(counts)) if is_forced else _merge_spellings(counts)
    reason = type_reason or "it holds text"
    return Column(name=name, role="category", reason=reason, categories=categories)


def _find_numeric_exclusion(name: str, values: np.ndarray, row_count: int) -> str | None:
    """Return the reason to exclude a numeric column with these observed `values`, if any."""
    if len(values) == row_count > 1 and (values == values[0]).all() and np.isfinite(values[0]):
        return _CONSTANT
    if len(values) < _MIN_ID_ROWS or _has_fractions(values) or not np.isfinite(values).all():
        return None
    uniques = np.unique(values)
    if _are_date_integers(uniques):
        return _DATES
    if _are_row_numbers(values, uniques):
        return "it numbers the rows"
    if ID_NAME_PATTERN.search(name) and len(uniques) > len(values) / 2:
        return "it is named like an id, and most of its values differ"
    return None


def _has_fractions(values: np.ndarray) -> bool:
    """Return whether any finite value has a fraction. The first 100 are tested first."""
    return any((part > np.floor(part)).any() for part in (values[:100], values))


def is_identifier(name: str, values: np.ndarray) -> bool:
    """Return whether a numeric column counts rows or groups of rows, or is named like an id."""
    observed = values[~np.isnan(values)]
    if _has_fractions(observed):
        return False
    if any(pattern.search(name) for pattern in (ID_NAME_PATTERN, _RECORD_NAME_PATTERN)):
        return True
    is_counter = np.isin(np.diff(observed), [0, 1]).all()
    return bool(is_counter or _are_row_numbers(observed, np.unique(observed)))


def is_issued_by_class(values: np.ndarray, y: np.ndarray) -> bool:
    """Return whether `values` are mostly distinct integers, in whose order `y` rarely changes."""
    if _has_fractions(values):
        return False
    is_observed = np.isfinite(values)
    values, y = values[is_observed], y[is_observed]
    if 2 * len(np.unique(values)) <= len(values):
        return False
    counts = np.bincount(y)
    expected = len(y) - counts @ counts / len(y)
    # Ties are broken at random, as the row order may itself follow the classes.
    order = np.lexsort((np.random.RandomState(0).permutation(len(y)), values))
    changes = np.count_nonzero(np.diff(y[order])) - (np.count_nonzero(counts) - 1)
    return bool(expected >= _MIN_EXPECTED_CHANGES and changes <= expected / 10)


def _are_date_integers(uniques: np.ndarray) -> bool:
    """Return whether the sorted integers are all YYYYMMDD dates."""
    month, day = uniques // 100 % 100, uniques % 100
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return bool(uniques[0] >= 19000101 and uniques[-1] <= 21001231 and is_valid.all())


def _are_row_numbers(values: np.ndarray, uniques: np.ndarray) -> bool:
    """Return whether the integers have a constant step, or far fewer repeats than by chance."""
    steps = np.diff(values)
    median_step = np.median(steps)
    if median_step and np.mean(steps == median_step) >= 0.9:
        return True
    if len(uniques) < 2 or np.diff(uniques).min() > 1:
        return False
    expected_repeats = len(values) ** 2 / (2 * np.ptp(uniques))
    repeats = len(values) - len(uniques)
    return bool(repeats + 1 <= min(expected_repeats, len(values)) / 10)


def _are_date_strings(counts: Counter[str]) -> bool:
    return (
        2 * sum(counts[text] for text in counts if _DATE_PATTERN.fullmatch(text)) > counts.total()
    )


def _are_mostly_numbers(counts: Counter[str]) -> bool:
    """Return whether the values are numbers with typos, units or separators, not categories."""
    values = [text for text in counts if text.lower() not in cells.NUMERIC_NA_STRINGS]
    words = [v for v in values if not (cells.is_number(v) or cells.THOUSANDS_PATTERN.fullmatch(v))]
    if len(values) <= _MAX_LEVELS:
        word_counts = [counts[word] for word in words]
        are_levels = words and min(word_counts) > 2  # a recurring word is a level, not a typo
        return not are_levels and sum(word_counts) < sum(counts[text] for text in values) / 2
    non_quantities = [word for word in words if not _QUANTITY_PATTERN.fullmatch(word)]
    return len(non_quantities) <= min(_MAX_LEVELS, len(values) / 2)


def _find_text_exclusion(
    counts: Counter[str], row_count: int, known_type: str | None
) -> str | None:
    """Return the reason to exclude a text column with these value `counts`, if any."""
    observed_count = counts.total()
    if len(counts) == 1 and observed_count == row_count:
        return _CONSTANT
    max_categories = observed_count - 1 if known_type == "category" else observed_count / 2
    if observed_count >= _MIN_ID_ROWS and len(counts) > max_categories:
        return "it holds ids, names or free text"
    return None


def _merge_spellings(counts: Counter[str]) -> tuple[str, ...]:
    """Return the most frequent of each set of spellings that differ only in case or whitespace."""
    spellings: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spellings.setdefault(cells.normalize_category(text), text)
    return tuple(spellings[key] for key in sorted(spellings))

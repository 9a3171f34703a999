"""Joining a sample sheet to a table, on the names of the samples.

The sheet says which samples there are. A name in the table matches the sheet's name that equals it
or, if no name has such a match, the longest one that it contains as whole words. So "S1" matches
both "/data/S1.bam" and "S1 Peak area". A transposed table's other columns are annotations.

The keys are the two columns that share the most names. If another pair shares over half as many and
pairs the rows differently, equally named columns win; failing that, `--sample-column` must decide.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import PureWindowsPath
from typing import NamedTuple

import pandas as pd

from reproduce.errors import ReproduceError
from reproduce.formatting import format_count, format_quoted
from reproduce.io.cells import is_number, normalize_name
from reproduce.io.names import (
    ColumnLookup,
    make_unique_names,
    resolve_column,
    resolve_names,
)
from reproduce.io.table import (
    find_nonblank_columns,
    get_column_name,
    get_declared_type,
    get_metadata,
    get_texts,
    get_title,
    is_sparse,
    make_table,
)

_MAX_WORDS = 40  # only this many final words of a name are searched, as the search is quadratic


class _JoinKeys(NamedTuple):
    table_index: int
    sheet_index: int
    samples: list[str]  # the table's names, or else the sheet's names that they contain
    sheet_rows: dict[int, int]  # maps each matched row of the table to its row in the sheet


def join_tables(
    table: pd.DataFrame, sheet: pd.DataFrame, sample_column: str | None = None
) -> tuple[pd.DataFrame, set[str]]:
    """Left-join `sheet` to `table`. Also return the samples that only `sheet` has."""
    metadata, title, sheet_title = get_metadata(table), get_title(table), get_title(sheet)
    if is_sparse(table):
        raise ReproduceError(f"--samples needs names to join on, and {title} is svmlight.")
    table_key, sheet_key, samples, _ = _select_keys(table, sheet, sample_column)
    listed = get_texts(sheet, sheet_key)
    if duplicates := sorted(name for name, count in Counter(listed).items() if name and count > 1):
        raise ReproduceError(
            f"{sheet_title} lists {format_quoted(duplicates)} twice. Keep one row for each."
        )
    sheet_rows = resolve_names(samples, listed, sheet_title)
    messages = metadata.messages + get_metadata(sheet).messages
    full_names: dict[str, str] = {}
    for sample, name in zip(samples, get_texts(table, table_key), strict=True):
        if (other := full_names.setdefault(sample, name)) != name:
            raise ReproduceError(
                f"{title}: both {other!r} and {name!r} match the sample {sample!r}. Write the "
                f"samples' full names in {sheet_title}."
            )
    if matches := [f"{name!r} to {key!r}" for key, name in full_names.items() if key != name]:
        messages += (f"Matched samples to {sheet_title}, as in {matches[0]}.",)
    # The columns become objects, so that an unlisted sample's NaN does not turn integers to floats.
    aligned = sheet.set_axis(range(sheet.shape[1]), axis=1).reset_index(drop=True)
    aligned = aligned.astype(
        {i: object for i, dtype in aligned.dtypes.items() if dtype.kind != "O"}
    )
    aligned = aligned.reindex([sheet_rows.get(name, -1) for name in samples])

    names, added, declared_types = table.columns.tolist(), [], dict(metadata.declared_types)
    for index in find_nonblank_columns(sheet):
        name = get_column_name(sheet, index)
        if index == sheet_key:
            continue
        if name in names[: table.shape[1]]:
            if _is_redundant(get_texts(aligned, index), get_texts(table, names.index(name))):
                continue
            # `transpose_table` named the first column, so that name yields to the sheet's.
            if metadata.layout.transposed and names.index(name) == 0:
                names[0] = get_column_name(sheet, sheet_key)
        if declared_type := get_declared_type(sheet, index, sheet.dtypes.iloc[index]):
            declared_types[len(names)] = declared_type
        names.append(name)
        added.append(index)
    unique_names, repeated = make_unique_names(names)
    names[table.shape[1] :] = unique_names[table.shape[1] :]
    parts = table.reset_index(drop=True), aligned[added].reset_index(drop=True)
    frame = pd.concat(parts, axis=1).set_axis(table.index)

    if unlisted := [name for name in full_names if name and name not in sheet_rows]:
        details = format_quoted(unlisted, 20)
        if metadata.layout.transposed:
            frame = frame[[name in sheet_rows for name in samples]]
            count = format_count(len(unlisted), "column")
            message = f"Left out {count} of {title} that {sheet_title} does not list: {details}."
        else:
            count = format_count(len(unlisted), "sample")
            message = f"{sheet_title} lacks {count} of {title}: {details}."
        messages += (message,)
    metadata = replace(
        metadata,
        messages=messages,
        declared_types=declared_types,
        sample_columns=metadata.sample_columns | {table_key, *range(table.shape[1], len(names))},
        repeated_names={
            **get_metadata(sheet).repeated_names,
            **repeated,
            **metadata.repeated_names,
        },
    )
    unmatched = set(listed) - {"", *(listed[row] for row in sheet_rows.values())}
    if metadata.corner_name in unmatched:
        raise ReproduceError(
            f"{title}: the first column must name the features, but {sheet_title} lists "
            f"{metadata.corner_name!r} as a sample. Put the features' names first."
        )
    return make_table(frame, names, metadata), unmatched


def _is_redundant(sheet_values: list[str], table_values: list[str]) -> bool:
    """Return whether each of `sheet_values` is empty or equals the table's value."""
    return all(a in ("", b) for a, b in zip(sheet_values, table_values, strict=True))


def _select_keys(table: pd.DataFrame, sheet: pd.DataFrame, sample_column: str | None) -> _JoinKeys:
    if sample_column is None:
        sheet_indices = _find_key_columns(sheet)
    else:
        sheet_indices = [resolve_column(sheet, sample_column)]
    candidates = list(_iter_keys(table, sheet, sheet_indices, sample_column is not None))

    def count_shared(keys: _JoinKeys) -> int:
        return len(set(keys.sheet_rows.values()))

    def count_distinct(index: int) -> int:
        return len(set(get_texts(sheet, index)) - {""})

    def are_named_alike(keys: _JoinKeys) -> bool:
        name = sheet.columns[keys.sheet_index]
        return keys.table_index in ColumnLookup(table.columns).find_name(name)

    def is_unique(keys: _JoinKeys) -> bool:
        listed = list(filter(None, get_texts(sheet, keys.sheet_index)))
        return len(set(listed)) == len(listed)

    if not (max_shared := max(map(count_shared, candidates))):
        samples = get_texts(table, _find_key_columns(table, limit=2)[0])
        listed = get_texts(sheet, max(sheet_indices, key=count_distinct))
        raise ReproduceError(
            f"{get_title(table)} and {get_title(sheet)} share no sample: one has "
            f"{format_quoted(samples, 3)}, and the other {format_quoted(listed, 3)}. Check "
            "--transpose and --sample-column."
        )
    candidates = [keys for keys in candidates if 2 * count_shared(keys) > max_shared]
    for criterion in are_named_alike, is_unique:
        candidates = list(filter(criterion, candidates)) or candidates
    best = max(candidates, key=count_shared)
    for keys in candidates:
        if any(best.sheet_rows.get(row, match) != match for row, match in keys.sheet_rows.items()):
            first, second = (get_column_name(sheet, k.sheet_index) for k in (best, keys))
            raise ReproduceError(
                f"{get_title(sheet)}: both {first!r} and {second!r} could name the samples of "
                f"{get_title(table)}. Give one to --sample-column."
            )
    return best


def _find_key_columns(table: pd.DataFrame, limit: int | None = None) -> list[int]:
    """Return the indices of the columns that could be a key, among the first `limit` nonblank ones.

    The row numbers that R and pandas write are a key only if no other column can be one.
    """
    first, *remainder = indices = find_nonblank_columns(table)[:limit]
    if table.columns[first] or not get_metadata(table).layout.has_header:
        return indices
    is_counter = all(map(str.isdecimal, texts := get_texts(table, first))) and (
        list(map(int, texts)) in (list(range(start, start + len(texts))) for start in (0, 1))
    )
    has_other_key = any(
        table.dtypes.iloc[index].kind != "f" and 2 * table.iloc[:, index].nunique() > len(table)
        for index in remainder
    )
    return remainder if is_counter and has_other_key else indices


def _iter_keys(
    table: pd.DataFrame, sheet: pd.DataFrame, sheet_indices: list[int], is_given: bool
) -> Iterator[_JoinKeys]:
    """Pair each of `sheet_indices` with the table's first columns and any of the same name."""
    lookup, nonblank = ColumnLookup(table.columns), find_nonblank_columns(table)
    leading = [nonblank[0], _find_key_columns(table, limit=2)[0]]
    for sheet_index in sheet_indices:
        listed = get_texts(sheet, sheet_index)
        find_rows = ColumnLookup(listed).find_name
        namesakes = lookup.find_name(sheet.columns[sheet_index])
        for table_index in dict.fromkeys([*namesakes, *leading]):
            samples = get_texts(table, table_index)
            # The 7 of "mouse 7" would match any column of small integers.
            may_be_contained = (
                is_given
                or table_index in namesakes
                or not all(map(is_number, filter(None, listed)))
            )
            if may_be_contained and not any(map(find_rows, samples)):
                samples = _find_contained_names(samples, listed)
            rows = {
                row: matches[0] for row, matches in enumerate(map(find_rows, samples)) if matches
            }
            yield _JoinKeys(table_index, sheet_index, samples, rows)


def _find_contained_names(names: list[str], listed: list[str]) -> list[str]:
    """Replace each of `names` with the longest of `listed` that it contains, unless there is a tie.

    In a path, a match in the file's name takes precedence over one in the directories.
    """
    by_words = {_split_words(name): name for name, count in Counter(listed).items() if count == 1}

    def find_matches(text: str) -> set[tuple[str, ...]]:
        words = _split_words(text)[-_MAX_WORDS:]
        spans = {words[start:end] for start, end in combinations(range(len(words) + 1), 2)}
        return spans & by_words.keys()

    results = []
    for name in names:
        matches = find_matches(PureWindowsPath(name).name) or find_matches(name)
        longest = [span for span in matches if len(span) == max(map(len, matches))]
        results.append(by_words[longest[0]] if len(longest) == 1 else name)
    return results


def _split_words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+|\S", normalize_name(name)))

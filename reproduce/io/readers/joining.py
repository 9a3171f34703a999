"""Joining a sample sheet to a table, on the names of the samples.

The keys are the two columns that share the most names. If another pair shares over half as many and
pairs the rows differently, equally named columns win; failing that, `--sample-column` must decide.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import NamedTuple

import pandas as pd

from reproduce.errors import ReproduceError
from reproduce.formatting import format_count, format_quoted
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

_MAX_AFFIX_WORDS = 12


class _JoinKeys(NamedTuple):
    table_index: int
    sheet_index: int
    samples: list[str]  # the table's names, perhaps without a prefix or a suffix
    sheet_rows: dict[int, int]  # by table row, for the names that match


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
    # As objects, so that an unlisted sample's NaN does not turn integers into floats.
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
            if metadata.layout.transposed and names.index(name) == 0:  # the file did not name it
                names[0] = get_column_name(sheet, sheet_key)
        if declared_type := get_declared_type(sheet, index, sheet.dtypes.iloc[index]):
            declared_types[len(names)] = declared_type
        names.append(name)
        added.append(index)
    unique_names, repeated = make_unique_names(names)
    names[table.shape[1] :] = unique_names[table.shape[1] :]
    parts = table.reset_index(drop=True), aligned[added].reset_index(drop=True)
    frame = pd.concat(parts, axis=1).set_axis(table.index)

    messages, full_names = (
        metadata.messages + get_metadata(sheet).messages,
        get_texts(table, table_key),
    )
    if samples != full_names:
        messages += (f"Matched samples to {sheet_title} as {full_names[0]!r} to {samples[0]!r}.",)
    if unlisted := [name for name in dict.fromkeys(samples) if name and name not in sheet_rows]:
        count = format_count(len(unlisted), "sample")
        messages += (f"{sheet_title} lacks {count} of {title}: {format_quoted(unlisted, 20)}.",)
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
    """Return the nonblank columns, less the row numbers of R or pandas if another can be a key."""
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
        listed = ColumnLookup(get_texts(sheet, sheet_index))
        namesakes = lookup.find_name(sheet.columns[sheet_index])
        for table_index in dict.fromkeys([*namesakes, *leading]):
            full_names = get_texts(table, table_index)
            matches = []
            for samples in _iter_shortened_names(full_names):
                # The 7 of "mouse 7" would match any column of small integers.
                is_numbered = samples != full_names and all(map(str.isdecimal, samples))
                if is_given or table_index in namesakes or not is_numbered:
                    row_matches = enumerate(map(listed.find_name, samples))
                    rows = {row: indices[0] for row, indices in row_matches if indices}
                    matches.append(_JoinKeys(table_index, sheet_index, samples, rows))
                    if len(rows) == len(samples):
                        break
            yield max(matches, key=lambda keys: len(keys.sheet_rows))


def _iter_shortened_names(names: list[str]) -> Iterator[list[str]]:
    """Yield `names`, then without their directories, or words that all start or end with."""
    yield names
    file_names = [re.split(r"[/\\]", name)[-1] for name in names]
    for texts in [names] if file_names == names else [names, file_names]:
        if not 1 < len(set(texts)) == len(set(names)):
            continue
        reversed_texts = [text[::-1] for text in texts]
        for start in _find_affix_lengths(texts):
            for end in _find_affix_lengths(reversed_texts):
                if start or end or texts is file_names:
                    yield [text[start : len(text) - end] for text in texts]


def _find_affix_lengths(texts: Sequence[str]) -> list[int]:
    """Return 0, and the lengths of the prefixes of whole words that all `texts` share."""
    prefix = commonprefix(list(texts))  # noqa: RUF071
    ends = [match.end() for match in re.finditer(r"[\W_]+", prefix)]
    return [0, *ends[-_MAX_AFFIX_WORDS:]]

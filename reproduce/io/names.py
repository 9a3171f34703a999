"""Resolving names: those in options, a schema's columns, sheets and samples.

An exact match wins. Otherwise case, whitespace, underscores and an integer's leading zeros are
ignored. Several equally good matches are an error.
"""

import re
from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from reproduce.errors import UsageError
from reproduce.formatting import format_quoted
from reproduce.io.cells import normalize_name
from reproduce.io.schema import FRAME
from reproduce.io.table import get_metadata


class ColumnLookup:
    """An index of `names`. It returns every match, and leaves ambiguity to its caller."""

    def __init__(self, names: Sequence[str]) -> None:
        self._column_count = len(names)
        self._by_name: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            if name:
                self._by_name.setdefault(name, []).append(index)

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        by_key: dict[str, list[int]] = {}
        for name, indices in self._by_name.items():
            by_key.setdefault(normalize_column_name(name), []).extend(indices)
        return by_key

    def find_name(self, name: str) -> list[int]:
        """Return the indices of the exact matches of `name`, or else of the inexact ones."""
        return self._by_name.get(name.strip()) or self._by_key.get(normalize_column_name(name), [])

    def find_reference(self, reference: str) -> list[int]:
        """Return the indices that an option's value matches, as a name or a 1-based position."""
        indices = self.find_name(reference)
        if is_position(reference) and 1 <= int(reference) <= self._column_count:
            return list(dict.fromkeys([*indices, int(reference) - 1]))
        return indices


def resolve_names(requested: Sequence[str], available: Sequence[str], title: str) -> dict[str, int]:
    """Map the `requested` names that are `available` to distinct indices.

    Raises UsageError if a name has several matches, or if several names have the same one.
    """
    available = list(available)
    lookup, exact = ColumnLookup(available), set(requested).intersection(available)
    names_by_index: dict[int, str] = {}
    for name in dict.fromkeys(requested):
        indices = [i for i in lookup.find_name(name) if name in exact or available[i] not in exact]
        matches = [available[index] for index in indices]
        if len(set(matches)) > 1:
            raise UsageError(
                f"{title}: {name!r} matches {format_quoted(matches)}. Spell it exactly."
            )
        if len(indices) > 1:
            raise UsageError(describe_duplicate_name(title, indices, name))
        if indices and (other := names_by_index.setdefault(indices[0], name)) != name:
            raise UsageError(
                f"{title}: {matches[0]!r} matches both {other!r} and {name!r}. Spell it exactly."
            )
    return {name: index for index, name in names_by_index.items()}


def resolve_column(table: pd.DataFrame, reference: str, hint: str = "") -> int:
    """Return the index of the column that an option gives by name or by 1-based position."""
    metadata, width = get_metadata(table), table.shape[1]
    title, index = metadata.title, None
    if is_position(reference) and 1 <= int(reference) <= width:
        index = int(reference) - 1
    named = resolve_names([reference], table.columns, title).get(reference)
    if named is None and index is None:
        names = format_column_names(table)
        raise UsageError(
            f"{title} has no column {reference!r}. "
            f"{f'Give one of {names}, or' if names else 'It has no header: give'} "
            f"a position from 1 to {width}.{hint}"
        )
    if named is None:
        assert index is not None
        return index
    # As in pandas, an integer that labels a data frame's column is never a position.
    if index not in (None, named) and metadata.layout.format != FRAME:
        raise UsageError(
            f"{title}: {reference!r} is both a position and the name of another column. "
            "Give that column a name that is not a number."
        )
    if copy := metadata.repeated_names.get(table.columns[named]):
        raise UsageError(
            f"{title}: {reference!r} names several columns. Give the position {named + 1} for the "
            f"table's first, or {copy!r} for the second."
        )
    return named


def format_column_names(table: pd.DataFrame) -> str:
    """Return the first few column names, with the sample sheet's columns before the features."""
    leading = table.columns[sorted(get_metadata(table).sample_columns)]
    return format_quoted(dict.fromkeys(filter(None, [*leading, *table.columns])), 10)


def make_unique_names(names: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Return `names` with their repeats numbered, as in "gene (2)".

    Also return a mapping from each repeated name to the new name of its second occurrence.
    """
    taken, last_numbers = set(names), dict[str, int]()
    unique_names, repeated = [], dict[str, str]()
    for name in names:
        unique_name = name
        if name and name in last_numbers:
            while unique_name in taken:
                last_numbers[name] += 1
                unique_name = f"{name} ({last_numbers[name]})"
            repeated.setdefault(name, unique_name)
        last_numbers.setdefault(name, 1)
        unique_names.append(unique_name)
    return unique_names, repeated


def normalize_column_name(name: str) -> str:
    key = normalize_name(name.replace("_", " "))
    return key.lstrip("0") or "0" if key.isdecimal() else key


def describe_duplicate_name(title: str, indices: Sequence[int], name: str) -> str:
    first, second = indices[0] + 1, indices[1] + 1
    return f"{title}: columns {first} and {second} are both named {name!r}. Rename one."


def is_position(reference: str) -> bool:
    """Return whether an option's value is an integer, and so may be a column's position."""
    return re.fullmatch(r"\s*[0-9]{1,9}\s*", reference) is not None

"""Weka's ARFF, which declares each column's type. SciPy's reader rejects strings and non-ASCII."""

import re
from collections.abc import Iterator

import pandas as pd

from reproduce.errors import ReproduceError
from reproduce.formatting import format_quoted, format_rows
from reproduce.io.readers.source import Source
from reproduce.io.schema import Layout
from reproduce.io.table import ColumnType, TableMetadata, make_table, raise_problems

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE_PATTERN = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)")
_TOKEN_PATTERN = re.compile(rf"{_QUOTED}|%.*|[,{{}}]|[^\s,{{}}%]+")
# Surrogates are excluded, as a lone one cannot be stored.
_ESCAPE_PATTERN = re.compile(r"\\(?:u(?![dD][89a-fA-F])([0-9a-fA-F]{4})|([0-3][0-7]{2})|(.))")
_TYPES: dict[str, ColumnType] = {"string": "text", "date": "date"}


def read_arff(source: Source) -> pd.DataFrame:
    title, attributes, rows, is_weighted = source.title, [], {}, False
    with source.open_text() as file:
        lines = enumerate(map(str.strip, source.iter_lines(file)), start=1)
        for _, line in lines:
            if line.lower().startswith("@data"):
                break
            if match := _ATTRIBUTE_PATTERN.match(line):
                attributes.append((_strip_quotes(match[1]), _tokenize_line(match[2])))
        else:
            attributes = []
        if not attributes:
            raise ReproduceError(f"{title} is ARFF without @attribute lines or without @data.")
        for number, line in lines:
            tokens = _tokenize_line(line)
            if tokens[:1] == ["{"]:
                raise ReproduceError(f"{title} is sparse ARFF. Save it as svmlight or dense ARFF.")
            if tokens[-3::2] == ["{", "}"]:
                tokens, is_weighted = tokens[:-3], True
            if tokens:
                rows[number] = list(_parse_values(tokens))
    if ragged := [number for number, row in rows.items() if len(row) != len(attributes)]:
        raise ReproduceError(
            f"{title}, {format_rows(ragged)}: there are not {len(attributes)} values, one for "
            "each attribute. Write ? for a missing value, and put quotes around text with spaces."
        )
    frame = pd.DataFrame(list(rows.values()), list(rows), range(len(attributes)), dtype=object)
    declared_types, problems = {}, []
    for index, (name, type_tokens) in enumerate(attributes):
        if type_tokens[:1] != ["{"]:
            declared_types[index] = _TYPES.get("".join(type_tokens[:1]).lower(), "number")
            continue
        categories = list(
            _parse_values([token for token in type_tokens if token not in ("{", "}")])
        )
        column = frame[index]
        if not (invalid := column[column.notna() & ~column.isin(categories)]).empty:
            problems.append(
                f"{title}, {format_rows(invalid.index)}: {format_quoted(invalid.unique(), 3)} is "
                f"not among the values that are declared for {name!r}. Correct it, or declare it."
            )
        frame[index] = pd.Categorical(
            column.where(column.isin(categories)), pd.Index(categories).dropna().unique()
        )
    raise_problems(problems)
    messages = (f"Ignored the rows' weights in {title}.",) if is_weighted else ()
    metadata = TableMetadata(title, Layout(format="ARFF"), messages, declared_types)
    return make_table(frame, [name for name, _ in attributes], metadata)


def _tokenize_line(line: str) -> list[str]:
    """Split a line into values, commas and braces, up to any comment."""
    return [token for token in _TOKEN_PATTERN.findall(line) if not token.startswith("%")]


def _parse_values(tokens: list[str]) -> Iterator[str | None]:
    """Split a row into its values: at commas if it has any, and else at spaces."""
    if "," not in tokens:
        fields = [[token] for token in tokens]
    else:
        fields = [[]]
        for token in tokens:
            if token == ",":
                fields.append([])
            else:
                fields[-1].append(token)
        if not fields[-1]:
            fields.pop()
    for field in fields:
        yield None if field in ([], ["?"]) else " ".join(map(_strip_quotes, field))


def _strip_quotes(token: str) -> str:
    is_quoted = len(token) > 1 and token[0] == token[-1] and token[0] in "'\""
    return _ESCAPE_PATTERN.sub(_decode_escape, token[1:-1]).strip() if is_quoted else token


def _decode_escape(match: re.Match[str]) -> str:
    hexadecimal, octal, character = match.groups()
    if character is None:
        return chr(int(hexadecimal, 16) if hexadecimal else int(octal, 8))
    return {"n": "\n", "r": "\r", "t": "\t"}.get(character, character)

"""The tab-separated tables of GEO, MaxQuant and featureCounts, which have a sample in each column.

Each reader passes on only the feature names and the measurements, and then transposes them.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import takewhile

import pandas as pd
from msgspec import structs

from reproduce.errors import ReproduceError
from reproduce.formatting import format_count, format_quoted
from reproduce.io.inference.layout import split_lines
from reproduce.io.names import make_unique_names
from reproduce.io.readers.delimited import read_delimited
from reproduce.io.readers.joining import join_tables
from reproduce.io.readers.source import Source
from reproduce.io.readers.transposing import transpose_table
from reproduce.io.schema import Layout
from reproduce.io.table import ReadHints, TableMetadata, get_metadata, make_table
from reproduce.options import FileOptions

_FEATURE_COUNTS_HEADER = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]
_MAXQUANT_HEADER = ["Protein IDs", "Majority protein IDs"]
# The prefixes of the samples' columns, in order of preference.
_MAXQUANT_QUANTITIES = (
    "LFQ intensity ",
    "Reporter intensity corrected ",
    "Reporter intensity ",
    "Intensity ",
)
_MAXQUANT_OTHER_QUANTITIES = "Reporter intensity not corrected ", "Reporter intensity count "
_MAXQUANT_FLAGS = (
    "Reverse",
    "Decoy",
    "Potential contaminant",
    "Contaminant",
    "Only identified by site",
)


def find_reader(first_line: str) -> Callable[[Source, FileOptions], pd.DataFrame] | None:
    """Return the reader of a file whose first line, other than comments, is `first_line`."""
    names = [name.strip('" ') for name in first_line.split("\t", 10)]
    if re.match(r"(?i)!series_", names[0]):
        return read_series_matrix
    if names[:6] == _FEATURE_COUNTS_HEADER:
        return read_feature_counts
    return read_protein_groups if names[:2] == _MAXQUANT_HEADER else None


def read_series_matrix(source: Source, options: FileOptions) -> pd.DataFrame:
    """Read a GEO series matrix, whose `!Sample_` lines are its sample sheet."""
    with source.open_text() as file:
        lines = source.iter_lines(file)
        head = takewhile(lambda line: "!series_matrix_table_begin" not in line[:30], lines)
        rows = list(split_lines((line for line in head if "!Sample_" in line[:9]), "\t"))
        body = []
        for line in lines:
            if "!series_matrix_table_end" in line[:30]:
                break
            body.append(line)
        else:
            raise ReproduceError(
                f"{source.title} lacks !series_matrix_table_end, so it is incomplete. "
                "Download it again."
            )
    if len(body) < 2:
        raise ReproduceError(
            f"{source.title} is a GEO series matrix without measurements, as is usual for "
            "sequencing. Give the series' supplementary table, with --transpose and --samples."
        )
    table = _parse_matrix(source, options, body, "GEO series matrix")
    sheet = _make_sample_sheet(rows, table.index.tolist(), source.title)
    return join_tables(table, sheet, sheet.columns[0])[0]


def _make_sample_sheet(rows: list[list[str]], samples: list[str], title: str) -> pd.DataFrame:
    """Make a column of each line that varies, and of each key in characteristics like "sex: F"."""
    columns: list[tuple[str, dict[str, str]]] = [
        ("sample", dict(zip(samples, samples, strict=True)))
    ]
    by_key: dict[str, dict[str, str]] = {}
    accessions = next((row[1:] for row in rows if row[0] == "!Sample_geo_accession"), samples)
    for name, *texts in rows:
        values = {}
        for sample, text in zip(accessions, texts, strict=False):
            key, colon, value = map(str.strip, text.partition(":"))
            if colon and name.startswith("!Sample_characteristics"):
                # A line may mix keys, if some samples lack a characteristic.
                key += " (ch2)" if name.endswith("ch2") else ""
                previous = by_key.setdefault(key, {}).get(sample)
                by_key[key][sample] = f"{previous}; {value}" if previous else value
            elif text:
                values[sample] = text
        if len(set(values.values())) > 1 and name != "!Sample_geo_accession":
            columns.append((name.removeprefix("!"), values))
    columns[1:1] = by_key.items()
    names, repeated = make_unique_names([name for name, _ in columns])
    frame = pd.DataFrame(
        [[values.get(s) or None for _, values in columns] for s in samples], dtype=object
    )
    return make_table(frame, names, TableMetadata(title, Layout(), repeated_names=repeated))


def read_feature_counts(source: Source, options: FileOptions) -> pd.DataFrame:
    rows = _iter_rows(source)
    lines = ["\t".join([row[0], *row[len(_FEATURE_COUNTS_HEADER) :]]) + "\n" for row in rows]
    # featureCounts writes two decimals at most, so a spreadsheet has reformatted such a count.
    if not options.decimal and (match := re.search(r"\t([1-9]\d{0,2}\.\d{3})\s", "".join(lines))):
        raise ReproduceError(
            f"{source.title}: the count {match[1]!r} seems to have a thousands separator. Save "
            "plain numbers or, if it is a decimal point, give --decimal=."
        )
    return _parse_matrix(source, options, lines, "featureCounts")


def read_protein_groups(source: Source, options: FileOptions) -> pd.DataFrame:
    """Read one quantity of MaxQuant's proteinGroups.txt, in which 0 means "not quantified"."""
    rows = _iter_rows(source)
    header = [name.strip('" ') for name in next(rows)]
    header = ["" if name.startswith(_MAXQUANT_OTHER_QUANTITIES) else name for name in header]
    prefix = next((p for p in _MAXQUANT_QUANTITIES if any(n.startswith(p) for n in header)), None)
    if prefix is None:
        raise ReproduceError(
            f"{source.title} is from MaxQuant, but no column starts with "
            f"{format_quoted(_MAXQUANT_QUANTITIES)}. To read it as it is, give --separator tab."
        )
    indices = [index for index, name in enumerate(header) if name.startswith(prefix)]
    flag_indices = [index for index, name in enumerate(header) if name in _MAXQUANT_FLAGS]
    lines = ["\t".join([header[0], *(header[i].removeprefix(prefix) for i in indices)]) + "\n"]
    flagged_count = 0
    for row in rows:
        if any(row[index].strip('" ') == "+" for index in flag_indices):
            flagged_count += 1
        else:
            lines.append("\t".join(row[index] for index in [0, *indices]) + "\n")
    table = _parse_matrix(source, options, lines, "MaxQuant")
    message = (
        f"Read the {prefix.strip()!r} columns of {source.title}, with 0 as a missing value. Left "
        f"out {format_count(flagged_count, 'protein group')} marked as decoy, contaminant or "
        "only identified by site."
    )
    metadata = replace(get_metadata(table), messages=(*get_metadata(table).messages, message))
    return make_table(table.mask(table == 0), table.columns, metadata)


def _iter_rows(source: Source) -> Iterator[list[str]]:
    """Yield each line's cells. Unlike `csv.reader`, this has no limit on a cell's length."""
    with source.open_text() as file:
        width = 0
        for number, line in enumerate(source.iter_lines(file), start=1):
            if not line.strip() or line.startswith("#"):
                continue
            row = line.rstrip("\n").split("\t")
            if len(row) != (width := width or len(row)):
                raise ReproduceError(
                    f"{source.title}, row {number}: there are {len(row)} cells, but the header has "
                    f"{width}. Correct the row."
                )
            yield row


def _parse_matrix(
    source: Source, options: FileOptions, lines: Iterable[str], format_name: str
) -> pd.DataFrame:
    matrix = Source(source.title, io.BytesIO(b"".join(map(str.encode, lines))), None)
    options = FileOptions(separator="\t", header=1, decimal=options.decimal)
    hints = ReadHints(select_text_columns=lambda names: [0], decimal=".")
    table = transpose_table(read_delimited(matrix, options, hints), ReadHints())
    metadata = get_metadata(table)
    layout = structs.replace(metadata.layout, format=format_name, separator=None)
    return make_table(table, table.columns, replace(metadata, layout=layout))

"""Reading a table in any format, which is detected from the content."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice

import pandas as pd
from msgspec import structs

from reproduce.errors import ReproduceError
from reproduce.formatting import format_count, format_quoted
from reproduce.io.names import ColumnLookup
from reproduce.io.readers import (
    arff,
    delimited,
    excel,
    frames,
    lvq_pak,
    omics,
    statistical,
    svmlight,
)
from reproduce.io.readers.joining import join_tables
from reproduce.io.readers.source import ZIP_SIGNATURE, Source, open_source
from reproduce.io.readers.transposing import transpose_table
from reproduce.io.table import ReadHints, get_metadata, get_title, make_table
from reproduce.options import FileOptions, TableSource, is_frame

_PARQUET_SIGNATURE, _XLS_SIGNATURE = b"PAR1", b"\xd0\xcf\x11\xe0"


def read_table(
    source: TableSource, options: FileOptions, hints: ReadHints, *, may_be_transposed: bool = False
) -> pd.DataFrame:
    """Read a file or a data frame as a table with one row per sample.

    With `may_be_transposed`, the table is transposed unless its header has one of `hints.names`.
    """
    with ExitStack() as stack:
        if not is_frame(source):
            source = stack.enter_context(open_source(source, options.encoding))
        if not options.transpose:
            table = _read_source(source, options, hints)
            if (
                not may_be_transposed
                or get_metadata(table).layout.transposed
                or any(map(ColumnLookup(table.columns).find_name, hints.names))
            ):
                return table
        options = structs.replace(options, transpose=True)
        raw_hints = ReadHints(select_text_columns=lambda names: [0], decimal=hints.decimal)
        table = _read_source(source, options, raw_hints)
        return table if get_metadata(table).layout.transposed else transpose_table(table, hints)


def join_sample_sheet(
    tables: Sequence[pd.DataFrame], options: FileOptions, label_names: Sequence[str] = ()
) -> list[pd.DataFrame]:
    """Join the sample sheet of `--samples`, if there is one, to each of `tables`."""
    if options.samples is None:
        return list(tables)
    hints = ReadHints(names=label_names, select_text_columns=lambda names: range(len(names)))
    sheet = read_table(options.samples, FileOptions(encoding=options.encoding), hints)
    results = [join_tables(table, sheet, options.sample_column) for table in tables]
    joined, unmatched = zip(*results, strict=True)
    if absent := sorted(set.intersection(*unmatched)):
        count, metadata = format_count(len(absent), "sample"), get_metadata(joined[0])
        message = f"{get_title(sheet)} lists {count} without data: {format_quoted(absent, 20)}."
        metadata = replace(metadata, messages=(*metadata.messages, message))
        return [make_table(joined[0], joined[0].columns, metadata), *joined[1:]]
    return list(joined)


def _read_source(source: TableSource, options: FileOptions, hints: ReadHints) -> pd.DataFrame:
    is_file = isinstance(source, Source)
    table = _read_file(source, options, hints) if is_file else frames.read_frame(source)
    if table.empty:
        raise ReproduceError(f"{get_title(table)} has no rows of data.")
    return table


def _read_file(source: Source, options: FileOptions, hints: ReadHints) -> pd.DataFrame:
    prefix = source.rewind_file().read(16)
    signature = prefix[:4]
    if signature == ZIP_SIGNATURE:
        with _translate_errors(source, "Excel", "openpyxl"):
            return excel.read_excel(source, options, hints)
    if signature == _XLS_SIGNATURE:
        raise ReproduceError(f"{source.title} is .xls or has a password. Save it as plain .xlsx.")
    if signature == _PARQUET_SIGNATURE:
        with _translate_errors(source, "Parquet", "pyarrow"):
            return frames.read_parquet(source)
    if statistical.SPSS_SIGNATURE.match(prefix):
        with _translate_errors(source, "SPSS", "pyreadstat"):
            return statistical.read_spss(source, hints)
    if statistical.STATA_SIGNATURE.match(prefix):
        with _translate_errors(source, "Stata", "pandas"):
            return statistical.read_stata(source, hints)
    with source.open_text() as file:
        content = (line for _, line in source.iter_content_lines(file) if not line.startswith("%"))
        lines = list(islice(content, 20))
    if any("\0" in line for line in lines):
        raise source.make_encoding_error(", or has stray NUL characters")
    if options.separator is None and lines:
        if re.match(r"@relation\b", lines[0], re.IGNORECASE):
            return arff.read_arff(source)
        if read_omics := omics.find_reader(lines[0]):
            return read_omics(source, options)
        if lvq_pak.is_lvq_pak(lines):
            return lvq_pak.read_lvq_pak(source)
        if svmlight.is_svmlight(lines):
            return svmlight.read_svmlight(source)
    return delimited.read_delimited(source, options, hints)


@contextmanager
def _translate_errors(source: Source, format_name: str, library: str) -> Iterator[None]:
    try:
        yield
    except (ReproduceError, MemoryError):
        raise
    except ImportError as error:
        raise ReproduceError(
            f"reading {source.title} needs {library}. Install it, or reproduce with its "
            f"`{format_name.lower()}` extra."
        ) from error
    except Exception as error:  # a corrupt file can fail in any layer of the library
        reason = " ".join(str(error).split())
        raise ReproduceError(f"{source.title} cannot be read as {format_name}: {reason}") from error

"""SPSS and Stata files, read by pandas. A variable whose values all have labels is categorical."""

import re
import shutil
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from reproduce.io.readers.source import Source
from reproduce.io.schema import Layout
from reproduce.io.table import TableMetadata, make_table

SPSS_SIGNATURE = re.compile(rb"\$FL[23]@\(#\)")
# Before Stata 13: the format's number, the byte order, the file type and a zero.
STATA_SIGNATURE = re.compile(rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01\x00")


def read_spss(source: Source) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as directory:  # pandas needs a path
        path = Path(directory, "table.sav")
        with path.open("wb") as file:
            shutil.copyfileobj(source.rewind_file(), file)
        return _read_labelled(
            lambda convert: pd.read_spss(path, convert_categoricals=convert), source, "SPSS"
        )


def read_stata(source: Source) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=UnicodeWarning):
        return _read_labelled(
            lambda convert: pd.read_stata(source.rewind_file(), convert_categoricals=convert),
            source,
            "Stata",
        )


def _read_labelled(
    read: Callable[[bool], pd.DataFrame], source: Source, format_name: str
) -> pd.DataFrame:
    """Replace codes by their labels, unless only some have one, as in "90: 90 or more"."""
    frame, labelled = read(False), read(True)
    for name, column in labelled.select_dtypes("category").items():
        labels = (
            column.iloc[frame[name].reset_index(drop=True).sort_values().index].dropna().unique()
        )
        if all(isinstance(label, str) for label in labels):
            frame[name] = pd.Categorical(column.astype(object), list(labels))
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    metadata = TableMetadata(source.title, Layout(format=format_name))
    return make_table(frame, list(frame.columns), metadata)

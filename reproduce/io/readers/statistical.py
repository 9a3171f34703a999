"""SPSS and Stata files, whose variables hold numeric codes and may give those codes labels."""

import re
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from reproduce.formatting import format_list
from reproduce.io.cells import is_number, normalize_cell
from reproduce.io.readers.source import Source
from reproduce.io.schema import Layout
from reproduce.io.table import ReadHints, TableMetadata, make_table

SPSS_SIGNATURE = re.compile(rb"\$FL[23]@\(#\)")
# Before Stata 13: the format's number, the byte order, the file type and a zero.
STATA_SIGNATURE = re.compile(rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01\x00")


def read_spss(source: Source, hints: ReadHints) -> pd.DataFrame:
    import pyreadstat  # an optional dependency

    with tempfile.TemporaryDirectory() as directory:  # pyreadstat needs a path
        path = Path(directory, "table.sav")
        path.write_bytes(source.rewind_file().read())
        frame, metadata = pyreadstat.read_sav(str(path), dates_as_pandas_datetime=True)
    return _apply_value_labels(frame, metadata.variable_value_labels, hints, source.title, "SPSS")


def read_stata(source: Source, hints: ReadHints) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=UnicodeWarning):
        frame = pd.read_stata(source.rewind_file(), convert_categoricals=False)
        with pd.read_stata(source.rewind_file(), iterator=True) as reader:
            # pandas rejects two codes with one label, and does not say which variable has which
            # labels. So each label gets its code as a prefix while pandas applies it.
            for labels in reader.value_labels().values():
                labels.update({code: f"{code} {label}" for code, label in labels.items()})
            labelled = reader.read().select_dtypes("category")
    value_labels = {}
    for name, column in labelled.items():
        pairs = (text.split(" ", 1) for text in column.cat.categories if isinstance(text, str))
        value_labels[name] = {float(code): label for code, label in pairs}
    return _apply_value_labels(frame, value_labels, hints, source.title, "Stata")


def _apply_value_labels(
    frame: pd.DataFrame,
    value_labels: Mapping[str, Mapping[float, str]],
    hints: ReadHints,
    title: str,
    format_name: str,
) -> pd.DataFrame:
    """Return `frame` as a table, with labels in place of the codes of its categorical variables.

    A variable is categorical if all of its values have labels, unlike a scale with labels on its
    ends. If `hints.categories` has the variable, it is read as it was in training instead.
    """
    unapplied = []
    for name, labels in value_labels.items():
        codes = sorted(frame[name].dropna().unique())
        texts = {code: normalize_cell(labels.get(code, code)) for code in codes}
        labelled = [code for code in codes if code in labels]
        is_categorical = len(labelled) == len(codes)
        if name in hints.categories:
            known = set(hints.categories[name])
            # Categories that are numbers may be the labels, or the codes themselves.
            is_categorical = not all(map(is_number, known)) or known >= set(texts.values())
        if is_categorical:
            frame[name] = pd.Categorical(
                frame[name].map(texts), list(dict.fromkeys(texts.values()))
            )
        else:
            unapplied += [
                f"{normalize_cell(code)} ({texts[code]!r}) in {name!r}" for code in labelled
            ]
    message = (
        f"Read labelled codes of {title} as numbers: {format_list(unapplied, 10)}. If one marks a "
        "missing value, give it to --missing."
    )
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    metadata = TableMetadata(title, Layout(format=format_name), (message,) if unapplied else ())
    return make_table(frame, list(frame.columns), metadata)

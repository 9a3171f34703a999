"""The column that names a table's samples in the summary and the report."""

import re

from reproduce.io.schema import DROPPED, Schema, TableRows

_FRACTION_PATTERN = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*")


def find_identifier(schema: Schema, rows: TableRows) -> str | None:
    """Return the name of the first excluded column that has a distinct value for each sample.

    A column that the user dropped is never used, because it may identify patients and the results
    are made to be shared.
    """
    for column in schema.columns:
        if column.role == "left out" and column.reason != DROPPED and column.name in rows.columns:
            texts = [rows.columns[column.name][index] for index in rows.sample_positions]
            is_measurement = any(map(_FRACTION_PATTERN.fullmatch, texts))
            if all(texts) and len(set(texts)) == len(texts) and not is_measurement:
                return column.name
    return None

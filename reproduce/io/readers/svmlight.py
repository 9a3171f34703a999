"""svmlight files: a label, then `index:value` pairs.

scikit-learn's reader rejects text labels, and does not report the line of an error.
"""

import math
import re
from array import array

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from reproduce.io.readers.source import Source
from reproduce.io.schema import SVMLIGHT, Layout
from reproduce.io.table import TableMetadata, make_table, raise_problems

_MAX_DIGITS = 18
_ROW_PATTERN = re.compile(r"([^\s,;]+\s+)?(qid:\d+\s+)?\d+:[^\s,;:]+(\s|$)")


def is_svmlight(lines: list[str]) -> bool:
    """Return whether most `lines` have pairs, ignoring those that are only a label."""
    informative = [line for line in lines if ":" in line or len(line.split()) > 1]
    return 2 * sum(_ROW_PATTERN.match(line) is not None for line in informative) > len(informative)


def read_svmlight(source: Source) -> pd.DataFrame:
    values, indices, indptr = array("d"), array("q"), [0]
    labels, problems = {}, []
    with source.open_text() as file:
        for row, line in source.iter_content_lines(file):
            fields = line.partition("#")[0].split()
            labels[row] = "" if ":" in fields[0] else fields.pop(0)
            try:
                pairs = _parse_pairs(fields)
            except ValueError as error:
                problems.append(f"{source.title}, row {row}: {error}")
                continue
            # Empty rows stand in for skipped lines, so that a line number is a row index.
            while len(indptr) <= row:
                indptr.append(len(values))
            indices.extend(pairs)
            values.extend(pairs.values())
            indptr.append(len(values))
    raise_problems(problems)
    unique_indices, columns = np.unique(indices, return_inverse=True)
    matrix = csr_matrix(
        (np.asarray(values), columns, indptr), (len(indptr) - 1, len(unique_indices))
    )
    layout = Layout(format=SVMLIGHT, header=0)
    metadata = TableMetadata(
        source.title, layout, label_index=0, sparse_matrix=matrix, sparse_indices=unique_indices
    )
    return make_table(pd.Series(labels, dtype=object).to_frame(), ["label"], metadata)


def _parse_pairs(fields: list[str]) -> dict[int, float]:
    pairs = {}
    for field in fields:
        digits, colon, text = field.partition(":")
        if digits == "qid":
            continue
        if not (colon and digits.isdecimal()):
            raise ValueError(f"{field!r} is not index:value. Correct it.")
        if len(digits) > _MAX_DIGITS:
            raise ValueError(f"an index has over {_MAX_DIGITS} digits. Renumber the features.")
        if (index := int(digits)) in pairs:
            raise ValueError(f"index {index} occurs twice. Remove one.")
        try:
            pairs[index] = value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise ValueError(f"{text!r} is not a finite number. Correct it.")
    return pairs

"""The centring of `--paired`: each sample's difference from the mean of its subject's samples.

This is the within-subject variation of a multilevel analysis (Westerhuis and others, 2010). It uses
no label, and no sample of another subject, so it can precede the split into folds.
"""

import numpy as np
import pandas as pd

from reproduce.errors import ReproduceError
from reproduce.formatting import format_quoted
from reproduce.io.encoding import EncodedTable, extract_group_ids
from reproduce.io.schema import Schema
from reproduce.io.table import get_title
from reproduce.numerics.compositions import normalize_samples


def center_subjects(schema: Schema, table: pd.DataFrame, encoded: EncodedTable) -> np.ndarray:
    """Return the matrix of `encoded` as a model takes it, which is centred if `schema` is paired.

    The measurements are normalized first, since that needs their original values. Raises
    ReproduceError if a row of `table` has no subject, or is its subject's only one.
    """
    if not schema.is_paired:
        return encoded.X
    group, subjects = schema.find_column("group"), extract_group_ids(schema, table, encoded.indices)
    assert group
    problem = f"With --paired, each sample is compared with the others of its {group.name!r}"
    if subjects is None:
        raise ReproduceError(f"{problem}, and {get_title(table)} lacks that column. Add it.")
    if len(single := subjects[~pd.Series(subjects).duplicated(keep=False)]):
        raise ReproduceError(
            f"{problem}, but {get_title(table)} has only one sample of {format_quoted(single)}. "
            "Add that subject's other samples, or remove the row."
        )
    indices = schema.measurement_indices
    X = normalize_samples(encoded.X, indices, schema.normalize).copy()
    X[:, indices] -= pd.DataFrame(X[:, indices]).groupby(subjects).transform("mean").to_numpy()
    return X


def validate_pairing(labels: np.ndarray, subjects: np.ndarray | None) -> None:
    """Raise ReproduceError unless each of a labelled table's `subjects` has several classes."""
    if subjects is None:
        raise ReproduceError("--paired requires --group, the column that identifies the subjects.")
    class_counts = pd.Series(labels).groupby(subjects).nunique()
    if len(single := class_counts.index[class_counts < 2]):
        raise ReproduceError(
            f"--paired needs several classes in every group, but {format_quoted(single)} "
            f"{'has' if len(single) == 1 else 'each have'} one. Subtracting such a group's mean "
            "would erase its class. Omit --paired, or remove those groups."
        )

"""The data behind the score plots' tooltips, as templates/scores.js reads it."""

from base64 import b64encode

import numpy as np

from reproduce.tabular.scores import SampleColumn, load_row_numbers
from reproduce.tabular.summary import Summary

_NOT_DRAWN = 0xFFFF


def describe_samples(
    summary: Summary, names: SampleColumn | None, column: SampleColumn | None
) -> dict[str, object]:
    """Return each test sample's row number, class, and values in `names` and `column`.

    Its predicted class is the recommended model's, like the crosses in that model's score plot.
    """
    return {
        "names": names and names.categories,
        "rows": load_row_numbers(summary),
        "classes": summary.recommended.class_names,
        "labels": summary.predictions.labels.tolist(),
        "predicted": summary.recommended.arrays.test.predicted[0].tolist(),
        "column": column
        and {"name": column.name, "values": column.categories, "codes": column.codes.tolist()},
    }


def encode_positions(positions: np.ndarray | None) -> str:
    """Return `positions`, which are fractions, as big-endian 16-bit integers in Base64."""
    if positions is None:
        return ""
    scaled = np.nan_to_num(positions.clip(0, 1) * (_NOT_DRAWN - 1), nan=_NOT_DRAWN)
    return b64encode(scaled.round().astype(">u2").tobytes()).decode()

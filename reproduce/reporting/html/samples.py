"""The data behind the tooltips of the plots of samples, as templates/scores.js reads it."""

from base64 import b64encode

import numpy as np

from reproduce.io.schema import FRAME
from reproduce.tabular.scores import SampleColumn, load_row_numbers, load_sample_names
from reproduce.tabular.summary import Summary

_NOT_DRAWN = 0xFFFF


def describe_test_samples(summary: Summary, column: SampleColumn | None) -> dict[str, object]:
    """Return the tooltips' data for the test samples of `summary`, with their values in `column`.

    The predicted class is the recommended model's, like the crosses in that model's score plot.
    """
    arrays = summary.recommended.arrays
    return _describe_samples(summary, arrays.test_indices) | {
        "labels": summary.predictions.labels.tolist(),
        "predicted": arrays.test.predicted[0].tolist(),
        "column": column
        and {"name": column.name, "values": column.categories, "codes": column.codes.tolist()},
    }


def describe_labelled_samples(summary: Summary) -> dict[str, object]:
    """Return the tooltips' data for the samples in the `distances` of `summary`.

    A sample that was not tested has None as its predicted class.
    """
    labels, arrays = summary.sample_labels, summary.recommended.arrays
    assert labels is not None
    predicted = np.full(len(labels), None)
    predicted[arrays.test_indices] = arrays.test.predicted[0]
    samples = _describe_samples(summary, np.arange(len(labels)))
    return samples | {"labels": labels.tolist(), "predicted": predicted.tolist()}


def _describe_samples(summary: Summary, indices: np.ndarray) -> dict[str, object]:
    """Return the names and row numbers of the samples at `indices`, and the classes' names."""
    names, schema = load_sample_names(summary, indices), summary.run.schema
    assert schema
    return {
        "names": names and names.categories,
        "rows": load_row_numbers(summary, indices),
        "isSpreadsheet": not (schema.layout.format == FRAME or schema.layout.transposed),
        "classes": summary.recommended.class_names,
    }


def encode_positions(positions: np.ndarray | None) -> str:
    """Return `positions`, which are fractions, as big-endian 16-bit integers in Base64."""
    if positions is None:
        return ""
    scaled = np.nan_to_num(positions.clip(0, 1) * (_NOT_DRAWN - 1), nan=_NOT_DRAWN)
    return b64encode(scaled.round().astype(">u2").tobytes()).decode()

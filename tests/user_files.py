"""Writing and reading small files, for the tests of the readers."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from reproduce.errors import ReproduceError
from reproduce.io.loading import load_user_data
from reproduce.io.new_rows import read_new_rows
from reproduce.io.schema import Schema
from reproduce.options import FileOptions, TableOptions

_DIRECTORY = tempfile.TemporaryDirectory()


def write_file(content, name="train.csv"):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    path = Path(_DIRECTORY.name, name)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def load_table(train, test=None, label="kind", **options):
    test = None if test is None else write_file(test, "test.csv")
    return load_user_data(TableOptions(train=write_file(train), test=test, label=label, **options))


def load_frame(frame, label="kind", **options):
    return load_user_data(TableOptions(train=frame, label=label, **options))


def load_new_rows(path, features, categories, encoding=None):
    schema = Schema.from_features(features, categories)
    return read_new_rows(path, schema, FileOptions(encoding=encoding))


def make_labelled_frame(row_count=150, seed=0):
    """Return three well-separated classes, with the features f0 to f3 and the label `kind`."""
    codes = np.arange(row_count) % 3
    X = np.random.RandomState(seed).normal(size=(row_count, 4)) + 3 * np.eye(4)[codes]
    frame = pd.DataFrame(X.round(2), columns=["f0", "f1", "f2", "f3"])
    return frame.assign(kind=np.array(["ash", "elm", "oak"])[codes])


def decode_labels(data, attribute="y_train"):
    return [data.classes[code] for code in getattr(data, attribute)]


def join_messages(data):
    return "\n".join(data.messages if hasattr(data, "messages") else data.notes)


def assert_raises(message):
    return pytest.raises(ReproduceError, match=re.escape(message))

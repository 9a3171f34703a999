"""Parsing each built-in data set from its publisher's files.

Malformed files raise ValueError or LookupError. The digest detects wrong values.
"""

import io
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from reproduce.datasets.catalogue import CATALOGUE
from reproduce.io.dataset import Dataset, Labels

Files: TypeAlias = Mapping[str, bytes]


def _parse_rows(
    content: bytes, label_index: int, delimiter: str | None = None, skip_rows: int = 0
) -> tuple[np.ndarray, Labels]:
    """Return the features and labels of the text table `content`.

    `label_index` is the column of the labels. `delimiter` is whitespace by default, and the first
    `skip_rows` rows are ignored.
    """
    # Only a line that starts with "#" is a comment: "#" is also a phoneme class.
    lines = io.StringIO(content.decode("ascii"), newline=None)
    rows = [line.strip().split(delimiter) for line in lines if line.strip() and line[0] != "#"]
    cells = np.array(rows[skip_rows:])
    return np.delete(cells, label_index, axis=1).astype(np.float64), cells[:, label_index]


def _parse_letter(files: Files) -> Dataset:
    X, labels = _parse_rows(files["letter-recognition.data"], label_index=0, delimiter=",")
    n_train = CATALOGUE["letter"].n_train
    return Dataset.from_labels(X[:n_train], labels[:n_train], X[n_train:], labels[n_train:])


def _parse_landsat(files: Files) -> Dataset:
    train, test = (_parse_rows(files[name], label_index=-1) for name in ("sat.trn", "sat.tst"))
    return Dataset.from_labels(*train, *test)


def _parse_phoneme(files: Files) -> Dataset:
    train, test = (_parse_rows(files[name], -1, skip_rows=1) for name in ("ex1.dat", "ex2.dat"))
    return Dataset.from_labels(*train, *test)


def _parse_mnist(files: Files) -> Dataset:
    def read_split(split: str) -> tuple[np.ndarray, Labels]:
        # The offsets skip the IDX headers.
        digits = np.frombuffer(files[f"{split}-labels-idx1-ubyte"], np.uint8, offset=8)
        pixels = np.frombuffer(files[f"{split}-images-idx3-ubyte"], np.uint8, offset=16)
        return pixels.reshape(len(digits), -1), digits.astype(str)

    return Dataset.from_labels(*read_split("train"), *read_split("t10k"))


def _parse_pcmac(files: Files) -> Dataset:
    from sklearn.feature_extraction.text import CountVectorizer  # slow to import

    def read_split(split: str) -> tuple[list[bytes], Labels]:
        paths = sorted(path for path in files if path.startswith(f"20news-bydate-{split}/"))
        return [files[path] for path in paths], [path.split("/")[1] for path in paths]

    (train_posts, train_groups), (test_posts, test_groups) = read_split("train"), read_split("test")
    vectorizer = CountVectorizer(encoding="latin-1", dtype=np.float64)
    X_train = vectorizer.fit_transform(train_posts).sorted_indices()
    return Dataset.from_labels(X_train, train_groups, vectorizer.transform(test_posts), test_groups)


PARSERS: dict[str, Callable[[Files], Dataset]] = {
    "letter": _parse_letter,
    "landsat": _parse_landsat,
    "phoneme": _parse_phoneme,
    "mnist": _parse_mnist,
    "pcmac": _parse_pcmac,
}

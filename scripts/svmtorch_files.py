"""Write a stored reducer's training and test scores to train.dat and test.dat, for SVMTorch II.

The arguments are a built-in data set, a reducer and a dimension, as in `letter pca 2`.
"""

import os
import sys
from pathlib import Path

import numpy as np

import reproduce
from reproduce.datasets.loading import load_dataset

name, reducer, dim = sys.argv[1:]
dataset = load_dataset(name, Path(os.environ.get("REPRODUCE_DATA_DIR", "data")))
model = reproduce.load(name, reducer, int(dim), "svm")
for path, X, y in (
    ("train.dat", dataset.X_train, dataset.y_train),
    ("test.dat", dataset.X_test, dataset.y_test),
):
    # The header has the shape of the table, whose last column is the class code from 0.
    rows = np.column_stack([model[:-1].transform(X), y])
    np.savetxt(path, rows, "%.9g", header="{} {}".format(*rows.shape), comments="")

"""`reproduce.load` reads method names as the command line does."""

from pathlib import Path

import reproduce

RESULTS_DIRECTORY = Path(__file__).parents[1] / "samples" / "format-2"


def test_method_names_are_case_insensitive():
    expected = reproduce.load("trees", "pca", 2, "nn", RESULTS_DIRECTORY)
    actual = reproduce.load("trees", "PCA", 2, "NN", RESULTS_DIRECTORY)
    assert list(actual.named_steps) == list(expected.named_steps)
    assert (actual["pca"].components_ == expected["pca"].components_).all()

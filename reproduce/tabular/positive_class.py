"""The positive class of a run, and the probability from which it is predicted."""

import re

import numpy as np

from reproduce.results.loading import CVResult

_NEGATIVE_NAMES = {"0", "-1", "false", "no", "negative", "control", "healthy", "normal", "benign"}
_NEGATION_PATTERN = r"(non|not|no)[\W_].*|(non|un){other}"


def find_positive_class(result: CVResult) -> int | None:
    """Return the code of the class that the user named or, of two classes, of the default one.

    If one class of `result` is named like a control ("healthy") or a negation ("non-tumor"), the
    default is the other class. Otherwise it is the rarer class or, in a tie, the second.
    """
    names = result.class_names
    if result.run.positive is not None:
        return names.index(result.run.positive)
    if len(names) != 2:
        return None
    counts = np.bincount(result.arrays.test.labels, minlength=2)

    def rank_as_negative(code: int) -> tuple[bool, bool, int]:
        name, other = names[code].casefold(), re.escape(names[1 - code].casefold())
        is_negation = re.fullmatch(_NEGATION_PATTERN.format(other=other), name) is not None
        return name in _NEGATIVE_NAMES, is_negation, counts[code]

    return min((1, 0), key=rank_as_negative)


def compute_threshold(result: CVResult) -> float | None:
    """Return the probability above which the model of `result` predicts the positive class.

    Return None unless the model has two classes and decision weights.
    """
    weights, positive = result.arrays.decision_weights, find_positive_class(result)
    if len(weights) != 2 or positive is None:
        return None
    return float(weights[1 - positive] / weights.sum())

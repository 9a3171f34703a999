"""Probability calibration: a softmax of classifier scores, with one slope and a bias per class."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from reproduce.numerics.compiled import Array, compile_with_numba, compute_exp

_SLOPE_PENALTY = 1e-3  # keeps the slope finite on separable classes
_MIN_UNITS_PER_BIAS = 10  # the usual minimum for each parameter of a logistic regression
_FIXING_PENALTY = 1e12  # holds a parameter at zero
_MAX_ITER, _TOLERANCE = 50, 1e-6  # of Newton's method; the tolerance is on the mean log loss


class Calibration(NamedTuple):
    loss: float
    slope: float
    biases: Array
    # The decision rule: the predicted class has the largest product of probability and weight.
    # None: the classifier predicts by itself.
    decision_weights: Array | None = None

    def predict_proba(self, scores: Array) -> Array:
        return softmax(self.slope * scores + self.biases, axis=1)

    def predict(self, scores: Array) -> Array:
        """Return the class codes that the decision rule gives."""
        assert self.decision_weights is not None
        return (self.slope * scores + self.biases + np.log(self.decision_weights)).argmax(axis=1)


def calibrate_classifier(
    scores: Array, labels: Array, weights: Array, n_units: int | None = None
) -> Calibration:
    """Return the calibration of held-out `scores`, given class codes and weights of mean 1.

    This is temperature scaling with a bias for each class. The biases have a prior standard
    deviation of 0.5 around the classifier's own. Against that prior, the samples count as `n_units`
    independent observations, by default one each. With too few of those, the biases stay at zero:
    they would learn the class proportions of a few groups. The slope stays positive even on noise,
    so that the probabilities rank the samples as the scores do.
    """
    n_classes = scores.shape[1]
    smoothing = 1 / (len(labels) + 2)  # as in Platt scaling: no errors must not give certainty
    targets = (1 - smoothing) * (labels[:, None] == np.arange(n_classes)) + smoothing / n_classes
    n_units = n_units or len(labels)
    has_biases = n_units >= _MIN_UNITS_PER_BIAS * (n_classes - 1)
    bias_penalty = 4 * len(labels) / n_units if has_biases else _FIXING_PENALTY
    return fit_calibration(scores, targets * weights[:, None], bias_penalty, slope_barrier=0.5)


def fit_calibration(
    scores: Array, targets: Array, bias_penalty: float = 0.1, slope_barrier: float = 0
) -> Calibration:
    """Fit the slope and biases that minimize the log loss of a softmax of `scores`.

    Both arrays are (n_samples, n_classes). `targets` holds one-hot or soft labels, times any
    sample weights. `bias_penalty` is the precision of a Gaussian prior on each bias, and
    `slope_barrier` weights the penalty −log(slope). The slope is never negative.
    """
    scores = np.ascontiguousarray(scores - scores.max(axis=1, keepdims=True), float)
    weights, proba = targets.sum(axis=1, dtype=float), np.empty_like(scores)
    observed = np.append(np.vdot(scores, targets), targets.sum(axis=0))
    penalties = np.append(_SLOPE_PENALTY, np.full(scores.shape[1], bias_penalty))

    def evaluate_loss(parameters: Array) -> tuple[float, Array, Array]:
        return _evaluate_loss(
            parameters, scores, weights, observed, penalties, float(slope_barrier), proba
        )

    parameters = np.zeros_like(observed)
    parameters[0] = 1 / (1e-3 - 2 * scores.mean())
    loss, gradient, hessian = evaluate_loss(parameters)
    for _ in range(_MAX_ITER):
        hessian[1:, 1:] -= proba.T @ proba
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < _TOLERANCE * len(scores):
            break
        for _ in range(_MAX_ITER):  # backtracking; beyond the barrier, the loss is NaN
            if (result := evaluate_loss(parameters - step))[0] <= loss:
                break
            step /= 4
        else:
            break
        parameters, (loss, gradient, hessian) = parameters - step, result
    if parameters[0] < 0:
        return fit_calibration(0 * scores, targets, bias_penalty)._replace(slope=0.0)
    return Calibration(loss / len(scores), float(parameters[0]), parameters[1:])


@compile_with_numba
def _evaluate_loss(
    parameters: Array,
    scores: Array,
    weights: Array,
    observed: Array,
    penalties: Array,
    barrier: float,
    proba: Array,
) -> tuple[float, Array, Array]:
    """Return the penalized loss, its gradient and its Hessian, less the biases' outer products.

    `proba` receives the probabilities times the root of the weights, which give those products.
    """
    size, slope = len(parameters), parameters[0]
    gradient, hessian = np.zeros(size), np.zeros((size, size))
    loss = 0.0
    if barrier:
        loss, gradient[0], hessian[0, 0] = (
            -barrier * np.log(slope),
            -barrier / slope,
            barrier / slope**2,
        )
    for i in range(len(scores)):
        peak, total, mean, weight = -np.inf, 0.0, 0.0, weights[i]
        for k in range(size - 1):
            proba[i, k] = slope * scores[i, k] + parameters[k + 1]
            peak = max(peak, proba[i, k])
        for k in range(size - 1):
            proba[i, k] = compute_exp(proba[i, k] - peak)
            total += proba[i, k]
            mean += proba[i, k] * scores[i, k]
        mean /= total
        loss += weight * (peak + np.log(total))
        gradient[0] += weight * mean
        for k in range(size - 1):
            expected, deviation = weight * proba[i, k] / total, scores[i, k] - mean
            gradient[k + 1] += expected
            hessian[0, 0] += expected * deviation**2
            hessian[0, k + 1] += expected * deviation
            proba[i, k] *= np.sqrt(weight) / total
    for k in range(size):
        hessian[k, 0] = hessian[0, k]
        hessian[k, k] += penalties[k] + (gradient[k] if k else 0)
        gradient[k] += penalties[k] * parameters[k] - observed[k]
        loss += parameters[k] * (penalties[k] * parameters[k] / 2 - observed[k])
    return loss, gradient, hessian

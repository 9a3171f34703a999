"""MAC's alternating minimization of the penalized objective, equation 3 of the poster:

alpha |weights|²/2 + Σ_hyperplanes (|w|²/2 + C Σ_samples hinge(w·z + b)) + μ |Z - F(X)|²/2

A sample's weight multiplies both its hinge losses and its distance, so it cancels in the Z-step.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from reproduce.classifiers.svm.linear import solve_linear_svm
from reproduce.numerics.compiled import Array
from reproduce.reducers.mac.z_step import solve_z_step
from reproduce.reducers.rbf.network import Network, RidgeRegression

_SVM_TOLERANCE = 1e-4
_NEAR_MARGIN = 1.05
_NEAREST_SAMPLES = 50
_JOINT_STEP_EVALUATIONS = 4


class Hyperplanes(NamedTuple):
    coef: Array
    intercept: Array

    def compute_scores(self, latent: Array) -> Array:
        return latent @ self.coef.T + self.intercept


class State(NamedTuple):
    network: Network
    hyperplanes: Hyperplanes
    latent: Array


@dataclass(frozen=True)
class Problem:
    """MAC's objective on one training set, and the steps that minimize it.

    `signs` has shape (n_samples, n_hyperplanes). It is +1 for a sample of the hyperplane's class,
    and -1 for any other sample.
    """

    regression: RidgeRegression
    signs: Array
    C: float
    alpha: float

    @property
    def sample_weights(self) -> Array:
        return self.regression.sample_weights

    def compute_objective(self, state: State, mu: float) -> float:
        network, hyperplanes, latent = state
        regularizer = self.alpha / 2 * np.sum(network.weights**2)
        return regularizer + self._sum_latent_terms(network.outputs, hyperplanes, latent, mu)

    def _sum_latent_terms(
        self, outputs: Array, hyperplanes: Hyperplanes, latent: Array, mu: float
    ) -> float:
        penalty = mu / 2 * np.sum(self.sample_weights @ (latent - outputs) ** 2)
        margins = self.signs * hyperplanes.compute_scores(latent)
        return penalty + _compute_svm_loss(hyperplanes.coef, margins, self.C * self.sample_weights)

    def iter_alternating_states(self, state: State, mu: float) -> Iterator[tuple[State, float]]:
        """Yield each iterate of the poster's three steps with its objective, without end.

        The iteration starts from `state`, and has the fixed penalty `mu`.
        """
        while True:
            network, hyperplanes, _ = state
            latent, _ = solve_z_step(
                network.outputs, self.signs, *hyperplanes, self.C / mu, self.regression.mapper
            )
            state = self.fit_to_latent(network, hyperplanes, latent, mu)
            yield state, self.compute_objective(state, mu)

    def iter_states(self, state: State, mu: float) -> Iterator[tuple[State, float]]:
        """Yield each accelerated iterate from `state` at penalty `mu`, with its objective.

        The iteration has no end. Alternation is a proximal gradient method on F, so Nesterov's
        extrapolation accelerates it. An iteration that raises the objective is repeated without
        momentum.
        """
        objective, previous, n_momentum = self.compute_objective(state, mu), state.network, 0
        while True:
            momentum = n_momentum / (n_momentum + 3)
            pairs = zip(state.network, previous, strict=True)
            extrapolated = Network(*(new + momentum * (new - old) for new, old in pairs))
            hyperplanes, latent = self.run_joint_z_step(extrapolated.outputs, state.hyperplanes, mu)
            candidate = self.fit_to_latent(extrapolated, hyperplanes, latent, mu)
            basis = self.optimize_basis(candidate, mu)
            candidate = _apply_basis(candidate, basis)
            value = self.compute_objective(candidate, mu)
            if value > objective and n_momentum:
                n_momentum = 0
                continue
            previous = Network(*(part @ basis for part in state.network))
            state, objective, n_momentum = candidate, value, n_momentum + 1
            yield state, objective

    def fit_to_latent(
        self, network: Network, hyperplanes: Hyperplanes, latent: Array, mu: float
    ) -> State:
        """Return the state after refitting `network` and `hyperplanes` to the points `latent`.

        These ridge and SVM steps are independent of each other. `mu` is the current penalty.
        """
        network = self.regression.refit_network(network, latent, self.alpha / mu)
        return State(network, self.solve_svm_step(latent, hyperplanes), latent)

    def run_joint_z_step(
        self, outputs: Array, hyperplanes: Hyperplanes, mu: float
    ) -> tuple[Hyperplanes, Array]:
        """Return new hyperplanes and latent points, given the network's `outputs` and `mu`.

        The Z-step leaves many points exactly on the margins, where they stall the SVM step. With Z
        minimized out, the objective is smooth in the hyperplanes. So a few quasi-Newton steps move
        `hyperplanes`, and each evaluation runs the Z-step.
        """
        best = (np.inf, hyperplanes, outputs)
        scale = np.sqrt(np.mean(outputs**2)) or 1.0  # makes normals and biases comparable

        def evaluate_objective(flat: Array) -> tuple[float, Array]:
            nonlocal best
            parameters = flat.reshape(len(hyperplanes.coef), -1)
            candidate = Hyperplanes(parameters[:, :-1] / scale, parameters[:, -1])
            latent, signed_duals = solve_z_step(
                outputs, self.signs, *candidate, self.C / mu, self.regression.mapper
            )
            value = self._sum_latent_terms(outputs, candidate, latent, mu)
            if value < best[0]:
                best = (value, candidate, latent)
            signed_duals *= self.sample_weights[:, None]
            coef_grad = (candidate.coef - mu * signed_duals.T @ latent) / scale
            return value, np.column_stack([coef_grad, -mu * signed_duals.sum(axis=0)]).ravel()

        initial = np.column_stack([hyperplanes.coef * scale, hyperplanes.intercept]).ravel()
        options = {"maxfun": _JOINT_STEP_EVALUATIONS}
        minimize(evaluate_objective, initial, jac=True, method="L-BFGS-B", options=options)
        return best[1:]

    def solve_svm_step(self, latent: Array, hyperplanes: Hyperplanes) -> Hyperplanes:
        """Return the SVMs on the points `latent`, warm-started from `hyperplanes`."""
        costs = self.C * self.sample_weights

        def solve_svm(k: int) -> tuple[Array, float]:
            signs = np.ascontiguousarray(self.signs[:, k])
            return _refit_svm(latent, signs, costs, hyperplanes.coef[k], hyperplanes.intercept[k])

        svms = self.regression.mapper(solve_svm, range(len(hyperplanes.coef)))
        return Hyperplanes(*map(np.array, zip(*svms, strict=True)))

    def optimize_basis(self, state: State, mu: float) -> Array:
        """Return the symmetric A for which (Z A, F A, w A⁻¹) has the lowest objective at `mu`.

        Z, F and w are those of `state`. A change of basis preserves every score, and alternation
        converges to the best basis very slowly. With P = A², the objective is tr(P cost) + tr(P⁻¹
        inverse_cost), which is minimal where P cost P = inverse_cost.
        """
        network, hyperplanes, latent = state
        residuals = (latent - network.outputs) * np.sqrt(self.sample_weights[:, None])
        cost = self.alpha * network.weights.T @ network.weights + mu * residuals.T @ residuals
        inverse_cost = hyperplanes.coef.T @ hyperplanes.coef
        # An equal term in both is minimal at P = I, so it damps the step and preserves descent.
        damping = 1e-3 * np.trace(cost + inverse_cost) / len(inverse_cost) or 1.0
        ridge = damping * np.eye(len(cost))
        cost, inverse_cost = cost + ridge, inverse_cost + ridge
        root, inverse_root = _compute_power(cost, 0.5), _compute_power(cost, -0.5)
        middle = _compute_power(root @ inverse_cost @ root, 0.5)
        return _compute_power(inverse_root @ middle @ inverse_root, 0.5)


def _compute_power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T


def _apply_basis(state: State, basis: Array) -> State:
    network, (coef, intercept), latent = state
    hyperplanes = Hyperplanes(coef @ np.linalg.inv(basis), intercept)
    return State(Network(*(part @ basis for part in network)), hyperplanes, latent @ basis)


def _compute_svm_loss(coef: Array, margins: Array, costs: Array) -> float:
    return np.sum(coef**2) / 2 + np.sum(costs @ np.maximum(1 - margins, 0))


def _refit_svm(
    latent: Array, signs: Array, costs: Array, normal: Array, bias: float
) -> tuple[Array, float]:
    """Return the normal and bias of the SVM on `latent`, with the samples' `signs` and `costs`.

    It is solved on the samples near the margin of the old `normal` and `bias`. Any sample that
    violates the new margin is added, and the SVM is solved again.
    """
    margins = signs * (latent @ normal + bias)
    working = margins < _NEAR_MARGIN
    for side in (signs > 0, signs < 0):
        rank = min(_NEAREST_SAMPLES, side.sum() - 1)
        working |= side & (margins <= np.partition(margins[side], rank)[rank])
    while True:
        svm = solve_linear_svm(latent[working], signs[working], costs[working], _SVM_TOLERANCE)
        new_margins = signs * (latent @ svm.weights + svm.bias)
        if working[new_margins < 1].all():
            break
        working |= new_margins < _NEAR_MARGIN
    # The old hyperplane may be nearer the optimum than the solver's tolerance.
    new_loss = _compute_svm_loss(svm.weights, new_margins, costs)
    if new_loss < _compute_svm_loss(normal, margins, costs):
        return svm.weights, svm.bias
    return normal, bias

"""Monomials, each computed as the product of an earlier monomial and one variable."""

import itertools
from typing import NamedTuple

import numpy as np

from reproduce.numerics.compiled import Array, compile_with_numba


class Monomials(NamedTuple):
    """Monomial 0 is the constant, and monomial k is monomial `parent[k]` times `variable[k]`."""

    parent: Array
    variable: Array

    @classmethod
    def from_degree(cls, n_variables: int, degree: int) -> "Monomials":
        """Return the monomials in `n_variables` up to `degree`, in PolynomialFeatures' order."""
        terms = [
            term
            for power in range(degree + 1)
            for term in itertools.combinations_with_replacement(range(n_variables), power)
        ]
        index = {term: position for position, term in enumerate(terms)}
        parent = [index[term[:-1]] for term in terms]
        return cls(np.array(parent), np.array([term[-1] if term else 0 for term in terms]))

    def evaluate_terms(self, latent: Array) -> Array:
        """Return the monomials' values at `latent`, which has shape (n_variables, n_samples).

        The result has shape (n_monomials, n_samples).
        """
        out = np.empty((len(self.parent), latent.shape[1]), latent.dtype)
        fill_monomials(np.ascontiguousarray(latent), self.parent, self.variable, out)
        return out


@compile_with_numba
def fill_monomials(latent: Array, parent: Array, variable: Array, out: Array) -> None:
    out[0] = 1
    for term in range(1, len(parent)):
        result, lower, factor = out[term], out[parent[term]], latent[variable[term]]
        for i in range(len(result)):
            result[i] = lower[i] * factor[i]


@compile_with_numba
def backpropagate_monomials(
    latent: Array, parent: Array, variable: Array, monomials: Array, gradient: Array, out: Array
) -> None:
    """Write the gradient for the variables `latent` to `out`, by the chain rule.

    `gradient` is the gradient for the values `monomials`, and is overwritten. `parent` and
    `variable` define the monomials.
    """
    out[:] = 0
    for k in range(1, len(parent)):
        term = len(parent) - k
        _add_product(out[variable[term]], gradient[term], monomials[parent[term]])
        _add_product(gradient[parent[term]], gradient[term], latent[variable[term]])


@compile_with_numba
def _add_product(total: Array, first: Array, second: Array) -> None:
    """Add `first * second` to `total`. This loop does not vectorize if the caller contains it."""
    for i in range(len(total)):
        total[i] += first[i] * second[i]

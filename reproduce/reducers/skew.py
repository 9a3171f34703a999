"""A random linear map, which shows what rows that are not orthogonal do to a classifier."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from reproduce.numerics.validation import require_positive
from reproduce.reducers.linear import LinearReducer


class Skew(LinearReducer):
    """Stretches the samples along random orthogonal axes, by factors from 1 to `condition`.

    After a reducer with orthonormal rows and equal `n_components`, it keeps that reducer's
    subspace, and gives the combined map the condition number `condition`.
    """

    def __init__(
        self, n_components: int = 2, condition: float = 10, random_state: int | None = None
    ) -> None:
        self.n_components = n_components
        self.condition = condition
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the components for the features of `X`, and return self."""
        require_positive("condition", self.condition)
        X, _ = self._prepare_fit(X, y)
        normal = check_random_state(self.random_state).normal(size=(X.shape[1], self.n_components))
        factors = np.geomspace(1, self.condition, self.n_components)
        self.components_ = (np.linalg.qr(normal)[0] * factors).T
        return self

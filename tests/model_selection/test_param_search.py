"""The hyperparameter search."""

import numpy as np

from reproduce.model_selection.search import extend_grid, search_coordinates
from reproduce.stats.losses import Losses


def test_one_standard_error_rule_rejects_a_small_improvement():
    def compute_losses(params):
        errors = np.zeros(100)
        errors[
            {"first": slice(0, 20), "marginal": slice(15, 34), "better": slice(0, 5)}[params["x"]]
        ] = 1
        return Losses(errors, np.arange(100))

    def select_value(*values, one_standard_error_rule):
        return search_coordinates(
            {"x": values}, compute_losses, {}, one_standard_error_rule=one_standard_error_rule
        )["x"]

    assert select_value("first", "marginal", one_standard_error_rule=False) == "marginal"
    assert select_value("first", "marginal", one_standard_error_rule=True) == "first"
    assert select_value("first", "marginal", "better", one_standard_error_rule=True) == "better"


def search_bowl(center, grid, bounds):
    """Search a loss whose valley runs diagonally through `center`, in log10 of a and b."""

    def compute_losses(params):
        a, b = np.log10([params["a"], params["b"]]) - np.log10(center)
        return Losses(np.full(2, 1 + a**2 + b**2 + (a - b) ** 2 / 4), np.arange(2))

    return search_coordinates(grid, compute_losses, {}, bounds, one_standard_error_rule=False)


def test_a_grid_is_extended_at_either_edge_up_to_its_bounds():
    grid, bounds = {"a": (1, 10), "b": (1, 0.1)}, dict.fromkeys("ab", (1e-3, 1e4))
    assert search_bowl([1000, 100], grid, bounds) == {"a": 1000, "b": 100}
    assert search_bowl([0.01, 0.01], grid, bounds) == {"a": 0.01, "b": 0.01}
    assert search_bowl([1e6, 1e6], grid, bounds) == {"a": 1e4, "b": 1e4}
    assert search_bowl([1000, 100], grid, {}) == {"a": 10, "b": 1}


def test_each_end_of_a_grid_keeps_its_ratio():
    assert extend_grid((1, 0.1, 100), 1e-3, 1e5) == [1e-3, 0.01, 0.1, 1, 100, 1e4]

"""Tests and intervals allow for the variance between seeds."""

import numpy as np
import pytest

from reproduce.stats.estimates import add_repeat_margin, compute_wilson_interval
from reproduce.stats.losses import Losses

N_SAMPLES = 1000


def simulate_losses(rng, difficulty, n_seeds, seed_std, shift=0.0):
    """A stochastic method: each seed has its own skill, on test samples that all seeds share."""
    thresholds = 1 - shift + seed_std * rng.normal(size=(n_seeds, 1))
    is_misclassified = difficulty + 0.5 * rng.normal(size=(n_seeds, N_SAMPLES)) > thresholds
    return Losses.from_repeats(
        Losses(100.0 * row, np.arange(N_SAMPLES)) for row in is_misclassified
    )


def compute_rejection_rate(compute_p, n_seeds, seed_std, shift=0.0, n_trials=300):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(n_trials):
        difficulty = rng.normal(size=N_SAMPLES)
        first = simulate_losses(rng, difficulty, n_seeds, seed_std)
        p_values.append(
            compute_p(first, simulate_losses(rng, difficulty, n_seeds, seed_std, shift))
        )
    return np.mean(np.array(p_values) < 0.05)


@pytest.mark.parametrize("n_seeds, seed_std", [(2, 0.3), (3, 0.1), (5, 0), (5, 0.3), (10, 0.1)])
def test_equal_stochastic_methods_are_rarely_called_different(n_seeds, seed_std):
    # The t test bounds the p-value of `compute_p_different` from below, and is much faster.
    assert compute_rejection_rate(Losses.compute_p_two_sided, n_seeds, seed_std) <= 0.07


def test_simulation_exposes_a_test_that_ignores_seeds():
    def compute_p_pooled(first, second):
        return Losses(first.values, first.groups).compute_p_different(
            Losses(second.values, second.groups)
        )

    assert compute_rejection_rate(compute_p_pooled, 5, 0.3, n_trials=60) > 0.4
    assert compute_rejection_rate(Losses.compute_p_different, 5, 0.3, n_trials=60) < 0.1


def test_real_difference_is_still_detected():
    assert compute_rejection_rate(Losses.compute_p_different, 5, 0.1, shift=0.4, n_trials=30) > 0.9


def test_interval_covers_the_expected_error_of_a_stochastic_method():
    rng = np.random.default_rng(0)
    trials = [simulate_losses(rng, rng.normal(size=N_SAMPLES), 5, 0.3) for _ in range(300)]
    expected = np.mean([losses.mean for losses in trials])
    coverage = {}
    for name, n_repeats in {"one seed": 1, "all seeds": 5}.items():
        intervals = [
            add_repeat_margin(
                losses.mean,
                compute_wilson_interval(losses.mean, N_SAMPLES),
                losses.repeat_means[:n_repeats],
            )
            for losses in trials
        ]
        coverage[name] = np.mean([low <= expected <= high for low, high in intervals])
    assert coverage["one seed"] < 0.7 and coverage["all seeds"] > 0.93

"""Choosing among models by their validation losses, with the one-standard-error rule.

Among many candidates, the lowest loss is mostly noise. The rule selects the least complex
candidate that the validation samples cannot tell from the best.
"""

from collections.abc import Sequence

from reproduce.stats.losses import Losses

# The Brier score in % of predicting one half for each of two classes.
_UNDECIDED_BRIER_SCORE = 25


def select_least_complex(
    losses: Sequence[Losses], complexities: Sequence[tuple[int, ...]], best: int
) -> int:
    """Return the index of the lowest of `complexities` within one standard error of `best`."""
    return min(
        find_within_one_standard_error(losses[best], losses),
        key=lambda index: (complexities[index], losses[index].mean),
    )


def find_within_one_standard_error(reference: Losses, losses: Sequence[Losses]) -> list[int]:
    """Return the indices of the `losses` that exceed `reference` by at most one standard error.

    The standard error is that of the paired difference. Between two models without errors, a tiny
    difference has an even smaller standard error. So the tolerance is at least what one undecided
    prediction adds to the Brier score.
    """
    minimum = _UNDECIDED_BRIER_SCORE / len(reference.values)
    differences = enumerate(candidate - reference for candidate in losses)
    return [
        i for i, excess in differences if excess.mean <= max(excess.standard_error, minimum) + 1e-9
    ]

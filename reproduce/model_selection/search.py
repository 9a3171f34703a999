"""Hyperparameter search. Of equal losses, the first value in the grid is selected."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from reproduce.model_selection.task import ParamGrid, Params, expand_grid
from reproduce.stats.losses import Losses

Scorer = Callable[[Params], Losses]
_MIN_GAIN = 0.002  # of the loss, for one more step of a descent


def search_grid(param_grid: ParamGrid, scorer: Scorer, fixed: Params) -> Params:
    """Return `fixed` with the combination of the grid that has the lowest mean loss."""
    if not param_grid:
        return fixed
    combinations = (fixed | params for params in expand_grid(param_grid))
    return min(combinations, key=lambda params: round(scorer(params).mean, 9))


def search_coordinates(
    param_grid: ParamGrid,
    scorer: Scorer,
    fixed: Params,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    *,
    one_standard_error_rule: bool,
) -> Params:
    """Search one parameter after another. Then those with `bounds` descend to a local minimum.

    Under the rule, a first value stays unless another is better by over one standard error.
    """

    def is_better(params: Params, reference: Params) -> bool:
        gain = scorer(reference) - scorer(params)
        return gain.mean > (gain.standard_error if one_standard_error_rule else 0)

    best = fixed | {name: values[0] for name, values in param_grid.items()}
    for name, values in param_grid.items():
        if is_better(lowest := search_grid({name: values}, scorer, best), best):
            best = lowest
    grids = {k: extend_grid(v, *bounds[k]) for k, v in param_grid.items() if bounds and k in bounds}
    while grids:
        neighbours = (
            best | {name: values[index]}
            for name, values in grids.items()
            for index in (values.index(best[name]) - 1, values.index(best[name]) + 1)
            if 0 <= index < len(values)
        )
        lowest = min(neighbours, key=lambda params: scorer(params).mean)
        if scorer(lowest).mean > (1 - _MIN_GAIN) * scorer(best).mean or not is_better(lowest, best):
            break
        best = lowest
    return best


def extend_grid(values: Iterable[Any], low: float, high: float) -> list[object]:
    """Sort a grid, and continue each end by the ratio of its last two values, within the bounds."""
    grid = sorted(values)
    for _ in range(2):
        while low <= (value := float(f"{grid[0] ** 2 / grid[1]:.6g}")) <= high:
            grid.insert(0, value)
        grid.reverse()
    return grid

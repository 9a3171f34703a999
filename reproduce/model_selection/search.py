"""Hyperparameter search. Of equal losses, the first value in the grid is selected."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from reproduce.model_selection.task import ParamGrid, Params, expand_grid
from reproduce.stats.losses import Losses

Scorer = Callable[[Params], Losses]
_MIN_GAIN = 0.002  # A descent stops when a step lowers the loss by less than this fraction.


def search_grid(param_grid: ParamGrid, scorer: Scorer, fixed: Params) -> Params:
    """Return `fixed` plus the combination in `param_grid` with the lowest loss by `scorer`."""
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
    """Return `fixed` plus the values of `param_grid` that a coordinate search selects.

    Each parameter is searched in turn, by the losses of `scorer`. The parameters in `bounds` then
    descend to a local minimum on their extended grids. If `one_standard_error_rule` is set, a value
    is replaced only by one that is better by more than one standard error.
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
    """Return `values` sorted, and extended geometrically at each end within `low` and `high`."""
    grid = sorted(values)
    for _ in range(2):
        while low <= (value := float(f"{grid[0] ** 2 / grid[1]:.6g}")) <= high:
            grid.insert(0, value)
        grid.reverse()
    return grid

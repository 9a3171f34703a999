"""A step's parameters and grid, from layers of settings."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from reproduce.config.schema import Settings
from reproduce.errors import UsageError
from reproduce.model_selection.method import DataShape, Method
from reproduce.model_selection.task import ParamGrid, Step


def group_by_method(values: Mapping[str, object]) -> Settings:
    """Return `values`, which are keyed like "svm.C", grouped by method.

    A key is split at its last dot, because a method's name may contain dots.
    """
    settings: Settings = {}
    for key, value in values.items():
        method, _, name = key.rpartition(".")
        settings.setdefault(method, {})[name] = value
    return settings


def apply_settings(step: Step, layers: Iterable[Settings], dim: int) -> Step:
    """Return `step` with its method's defaults, overridden by each of `layers` in turn.

    Where a setting has a value for each dimension, the one nearest to `dim` applies.
    """
    merged, exclusive = dict(step.method.defaults), step.method.exclusive_params
    for layer in layers:
        overrides = layer.get(step.name, {})
        if overrides.keys() & exclusive:
            merged = {k: v for k, v in merged.items() if k not in exclusive or k in overrides}
        merged |= overrides
    return _with_values(step, {name: _list_values(value, dim) for name, value in merged.items()})


def _list_values(value: object, dim: int) -> tuple[object, ...]:
    if isinstance(value, dict) and value and all(key.isdecimal() for key in value):
        value = value[min(value, key=lambda key: abs(int(key) - dim))]
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _with_values(step: Step, grid: ParamGrid) -> Step:
    return replace(
        step,
        params={name: values[0] for name, values in grid.items() if len(values) == 1},
        param_grid={name: values for name, values in grid.items() if len(values) > 1},
    )


def prune_grid(step: Step, shape: DataShape, requested: Collection[str]) -> Step:
    """Return `step` without the grid values that are too large for data of this `shape`.

    Raise UsageError if that leaves a parameter no value, or drops one of a `requested` parameter.
    """
    method = step.method
    grid = {name: (value,) for name, value in step.params.items()} | step.param_grid
    for name, values in grid.items():
        is_requested = f"{step.name}.{name}" in requested
        candidates = [{**step.params, name: value} for value in values]
        if method.overfits and not is_requested:
            candidates = [c for c in candidates if not method.overfits(c, shape)] or candidates
        errors = [_find_size_error(method, params, shape.n_classes) for params in candidates]
        if all(errors) or (any(errors) and is_requested):
            raise UsageError(next(filter(None, errors)))
        grid[name] = tuple(
            c[name] for c, error in zip(candidates, errors, strict=True) if not error
        )
    return _with_values(step, grid)


def _find_size_error(method: Method, params: Mapping[str, object], n_classes: int) -> str | None:
    try:
        if method.check_size:
            method.check_size(params, n_classes)
    except ValueError as error:
        return f"{method.title}: {error}"
    return None

"""What the evaluator knows of a method without importing it, and building its estimator."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import msgspec

Estimator: TypeAlias = Any  # scikit-learn is untyped, and custom estimators only resemble it

# Parameters that say how an estimator is fitted. `fit_estimators` reads them, not the estimator.
PROTOCOL_PARAM_TYPES: dict[str, Any] = {
    "share": float,  # the fraction of the training samples to fit on
    "max_rows": int | None,  # the size of a stratified subsample to fit on
    "sigma": float | None,  # a Gaussian kernel's width
    "width": float | None,  # σ, in root-mean-square distances of the samples from their mean
    "orderings": int,  # the number of sample orderings whose test errors are averaged
    "trace": bool,  # whether to keep the model of each iteration
    "stop_on_validation": bool,  # early stopping
}


class DataShape(NamedTuple):
    n_samples: int
    n_features: int
    n_classes: int


@dataclass(frozen=True, kw_only=True)
class Method:
    """A reducer, classifier or preprocessor. Only the process that fits it imports its code."""

    title: str
    estimator: str  # "module:name" of a scikit-learn class, or of a function that returns one
    revision: int = 1  # increment it whenever the method's numbers change
    description: str = ""  # a phrase for readers of the report
    reference: str = ""  # the publication to cite
    # As in an experiment file: a list is a grid, whose first value is tried first.
    defaults: Mapping[str, object] = field(default_factory=dict)
    # How far the search for a model to recommend may extend each default grid.
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    protocol_params: tuple[str, ...] = ()  # those of PROTOCOL_PARAM_TYPES that it accepts
    exclusive_params: tuple[str, ...] = ()  # setting one of these unsets the others
    dim_parameter: str = "n_components"
    reported: tuple[str, ...] = ()  # fitted attributes that become metrics, without their "_"
    derive_metrics: Callable[[Estimator], dict[str, object]] | None = None  # returns more metrics
    cost: float = 0.1  # approximate seconds per fit on Letter, for scheduling and the progress bar
    complexity: int = 5  # the one-standard-error rule selects the pipeline with the lowest sum
    has_usable_init: bool = False  # a fit with no iteration is then named as the initialization
    is_compiled: bool = False  # whether numba compiles some of its loops on first use
    needs_dense: bool = False
    takes_feature_groups: bool = False  # so that one column's one-hot features count as one
    is_linear: bool = False  # at most as many dimensions as features, or samples
    is_rotation_invariant: bool = False  # it depends only on the distances between samples
    is_limited_by_classes: bool = False  # at most one dimension fewer than classes
    is_supervised: bool = True
    is_storable: bool = True  # whether its fitted state is in public arrays
    is_custom: bool = False  # a user's code, whose results are never reused
    # Raises ValueError if these parameters are too large for this number of classes.
    check_size: Callable[[Mapping[str, object], int], None] | None = None
    # Whether its `components_` under these parameters are the leading ones of more dimensions.
    is_nested: Callable[[Mapping[str, object], DataShape], bool] | None = None
    # Whether these parameters are not worth trying on data of this shape.
    overfits: Callable[[Mapping[str, object], DataShape], bool] | None = None

    # The class or function itself, if it is defined in `__main__`, which workers cannot import.
    factory: Callable[..., Estimator] | None = None

    def __post_init__(self) -> None:
        module, _, name = self.estimator.partition(":")
        if module == "__main__" and not self.factory:
            object.__setattr__(self, "factory", getattr(sys.modules[module], name, None))

    def list_params(self) -> list[str] | None:
        """Return the names of all parameters, or None if the estimator takes any keyword."""
        parameters = inspect.signature(import_estimator(self.estimator)).parameters
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            return None
        return [*parameters, *self.protocol_params]

    def build_estimator(
        self,
        params: Mapping[str, object],
        random_state: int | None = None,
        class_weight: str | None = None,
    ) -> Estimator:
        """Return an unfitted estimator with `params`.

        Unless `params` sets them, `random_state` replaces any default seed, and `class_weight`
        replaces None. That applies to nested estimators too.
        """
        factory = self.factory or import_estimator(self.estimator)
        arguments = {k: v for k, v in params.items() if k not in self.protocol_params}
        # A built-in estimator nests no other, and `get_params` would take as long as a small fit.
        if not self.is_custom:
            defaults = {"random_state": random_state, "class_weight": class_weight}
            names = _get_parameter_names(factory)
            return factory(**{k: v for k, v in defaults.items() if k in names} | arguments)
        if "random_state" in inspect.signature(factory).parameters:
            arguments.setdefault("random_state", random_state)
        estimator = factory(**arguments)
        for name, value in getattr(estimator, "get_params", dict)().items():
            parameter = name.rpartition("__")[2]
            if parameter == "random_state" and parameter not in params:
                estimator.set_params(**{name: random_state})
            elif parameter == "class_weight" and value is None and name not in params:
                estimator.set_params(**{name: class_weight})
        return estimator

    def validate_protocol_params(self, params: Mapping[str, object]) -> None:
        """Raise ValueError if a protocol parameter has the wrong type or is not positive."""
        for name in params.keys() & self.protocol_params:
            try:
                value = msgspec.convert(params[name], PROTOCOL_PARAM_TYPES[name])
            except msgspec.ValidationError as error:
                raise ValueError(f"{name}: {error}.") from error
            if type(value) in (int, float) and not value > 0:
                raise ValueError(f"{name} must be a number > 0, not {params[name]!r}.")


@cache
def _get_parameter_names(factory: Callable[..., Estimator]) -> frozenset[str]:
    return frozenset(inspect.signature(factory).parameters)


def import_estimator(name: str) -> Callable[..., Estimator]:
    """Import and return the class or function `name`, which is written "module:name"."""
    # As with `python -m`, a module in the working directory is found, though after installed ones.
    package = name.partition(":")[0].partition(".")[0]
    if package != "reproduce" and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return pkgutil.resolve_name(name)

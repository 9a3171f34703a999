"""Tasks and pipelines as immutable values. Each determines a record, whose key is its hash.

The keys of each `description` are hashed, so renaming one would orphan every stored record.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

from msgspec import to_builtins

from reproduce.model_selection.method import Method
from reproduce.model_selection.protocol import Protocol

# The revision of the code that assigns folds, searches and scores. Increment it whenever that
# code's numbers change, as with a method's revision, so that stored results are not reused.
EVALUATION_REVISION = 1
# The revision of calibration and the Brier score, which only candidates for recommendation use.
VALIDATION_REVISION = 2

Params = dict[str, object]  # values by "method.parameter"
ParamGrid = dict[str, tuple[object, ...]]


def compute_fingerprint(value: object) -> str:
    """Return a hash of any value that JSON can hold."""
    return hashlib.sha256(json.dumps(to_builtins(value), sort_keys=True).encode()).hexdigest()[:32]


def derive_seed(*identity: object) -> int:
    """Return a seed that depends only on `identity`, and is the same in every process."""
    return int(compute_fingerprint(identity)[:7], 16)


def expand_grid(grid: ParamGrid) -> list[Params]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


@dataclass(frozen=True, kw_only=True)
class FoldAssignment:
    """Everything that determines the fold of each training sample."""

    dataset: str
    digest: str
    seed: int
    repeat: int = 0
    first: int | None = None  # as in CVSpec
    revision: int = 0  # This puts EVALUATION_REVISION into every key.


@dataclass(frozen=True, kw_only=True)
class Step:
    """A method in a pipeline, with its fixed parameters and the grid of the others."""

    name: str
    method: Method
    params: Mapping[str, object] = field(default_factory=dict)
    param_grid: ParamGrid = field(default_factory=dict)
    # The grids that a search extends, each with the least and the greatest value allowed.
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    # If its leading components do not depend on their number, how many to fit for all dimensions.
    nested_dim: int | None = None
    nonce: str | None = None  # custom code may change, so no other command shares its keys

    def with_params(self, params: Params) -> Self:
        """Return the step with its grid fixed at `params`, or else at each first value."""
        selected = {k: params.get(f"{self.name}.{k}", v[0]) for k, v in self.param_grid.items()}
        if (key := repr(selected)) not in self._fixed_steps:
            params = {**self.params, **selected}
            self._fixed_steps[key] = replace(self, params=params, param_grid={}, bounds={})
        return self._fixed_steps[key]

    @cached_property
    def _fixed_steps(self) -> dict[str, Self]:
        """The memoized results of `with_params`, so that each one's key is hashed only once."""
        return {}

    @cached_property
    def key(self) -> str:
        return compute_fingerprint(self.description)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and self.key == other.key

    @cached_property
    def description(self) -> dict[str, object]:
        return {
            "method": self.name,
            "revision": self.nonce or self.method.revision,
            "settings": dict(self.params),
            "candidates": list(self.param_grid.items()),  # a list, as their order matters
        } | {k: v for k, v in {"bounds": dict(self.bounds), "nested": self.nested_dim}.items() if v}

    @property
    def stops_early(self) -> bool:
        """Whether the step iterates until its error on validation samples stops falling."""
        name = "stop_on_validation"
        return bool(self.params.get(name)) and name in self.method.protocol_params

    @property
    def is_preprocessor(self) -> bool:
        """Whether this is a built-in step that reduces no dimension."""
        return not (self.method.is_custom or self.method.dim_parameter in self.params)

    @cached_property
    def widest(self) -> Self:
        """The step whose leading components this one keeps."""
        if self.nested_dim is None:
            return self
        params = {**self.params, self.method.dim_parameter: self.nested_dim}
        return replace(self, params=params, nested_dim=None)

    def __str__(self) -> str:
        texts = [f"{name}={value}" for name, value in self.params.items()]
        texts += [
            f"{name}={'|'.join(map(str, values))}" for name, values in self.param_grid.items()
        ]
        return f"{self.name}({', '.join(texts)})"


def get_param_grid(*steps: Step) -> ParamGrid:
    """Return the grids of all `steps` in one, keyed by "method.parameter"."""
    return {f"{step.name}.{k}": values for step in steps for k, values in step.param_grid.items()}


@dataclass(frozen=True, kw_only=True)
class PipelineSpec:
    """Steps with fixed parameters, and the samples that they are fitted on."""

    assignment: FoldAssignment
    steps: tuple[Step, ...]
    metric: str
    excluded_folds: tuple[int, ...] = ()
    max_samples: int | None = None
    timed: bool = False
    # For early stopping: an excluded fold to stop on or, in a refit, the number of iterations.
    stopping_fold: int | None = None
    max_iter: int | None = None
    is_rotated: bool = False  # whether the second step takes its inputs as rotation.py gives them

    @property
    def stops_early(self) -> bool:
        return any(step.stops_early for step in self.steps)

    @property
    def transformer_seed(self) -> int:
        """The last step's seed, if it is a transformer. It is equal at every point of a grid."""
        excluded, last = self.excluded_folds, self.steps[-1]
        folds = excluded[0] if len(excluded) == 1 else excluded or None
        names, dim = [step.name for step in self.steps], last.params.get(last.method.dim_parameter)
        return derive_seed(self.assignment.seed, self.assignment.repeat, folds, names, dim)

    @property
    def classifier_seed(self) -> int:
        """The last step's seed, if it is a classifier. It is equal after every reducer."""
        assignment, name = self.assignment, self.steps[-1].name
        return derive_seed(assignment.seed, assignment.repeat, self.excluded_folds, name)

    @cached_property
    def description(self) -> dict[str, object]:
        samples = {"without": self.excluded_folds, "at_most": self.max_samples}
        return {
            "dealing": asdict(self.assignment),
            "subset": samples | {"stop_on": self.stopping_fold},
            "steps": [step.description for step in self.steps],
            "metric": self.metric,
            "timed": self.timed,
            "stop_after": self.max_iter,
        } | ({"rotated": True} if self.is_rotated else {})

    @cached_property
    def key(self) -> str:
        return compute_fingerprint(self.description)

    def __hash__(self) -> int:
        return hash((self.steps, self.excluded_folds))

    def __getitem__(self, steps: slice) -> Self:
        """Return the first steps, as slicing a scikit-learn Pipeline does."""
        return self._head if steps == slice(None, -1) else self._select_steps(steps)

    @cached_property
    def _head(self) -> Self:
        """All steps but the last, which every fit and prediction looks up."""
        return self._select_steps(slice(None, -1))

    def _select_steps(self, steps: slice) -> Self:
        first = self.steps[steps]
        head = replace(self, steps=first, is_rotated=self.is_rotated and len(first) > 1)
        if head.stops_early or head.stopping_fold is head.max_iter is None:
            return head
        return replace(head, stopping_fold=None, max_iter=None)


@dataclass(frozen=True, kw_only=True)
class Task:
    """The nested cross-validation of one pipeline, under one fold assignment."""

    assignment: FoldAssignment
    protocol: Protocol
    transformers: tuple[Step, ...]
    dim: int | None  # None if the transformers only preprocess
    classifier: Step | None  # None: the last transformer predicts
    tuning_classifier: Step | None  # scores the transformers' grid
    chosen_on_test: tuple[str, ...] = ()
    timed: bool = False
    stores_model: bool = False  # not in the key: it decides only what else is stored

    @property
    def steps(self) -> tuple[Step, ...]:
        return (*self.transformers, self.classifier) if self.classifier else self.transformers

    @property
    def is_storable(self) -> bool:
        return all(step.method.is_storable for step in self.steps)

    @cached_property
    def description(self) -> dict[str, object]:
        tuning_classifier = self.tuning_classifier if get_param_grid(*self.transformers) else None
        return {
            "dealing": asdict(self.assignment),
            "split": to_builtins(self.protocol.cv),
            "testing": self.protocol.test_scheme,
            "metric": self.protocol.metric,
            "chain": [step.description for step in self.transformers],
            "classifier": self.classifier and self.classifier.description,
            "judge": tuning_classifier and tuning_classifier.with_params({}).description,
            "chosen_on_test": self.chosen_on_test,
            "always_validates": self.protocol.calibrates and f"revision {VALIDATION_REVISION}",
            "timed": self.timed,
        }

    @cached_property
    def key(self) -> str:
        return compute_fingerprint(self.description)

    @cached_property
    def batch_key(self) -> str:
        """A key that is equal for tasks that share fitted transformers, and so share a worker."""
        transformers = [step.widest.description for step in self.transformers]
        return compute_fingerprint(
            [self.assignment, transformers, self.timed, self.protocol.calibrates]
        )

    def with_params(self, params: Params) -> Self:
        """Return the task with each step's grid fixed at `params`."""
        transformers = tuple(step.with_params(params) for step in self.transformers)
        classifier = self.classifier and self.classifier.with_params(params)
        return replace(self, transformers=transformers, classifier=classifier)

    def make_spec(self, params: Params, classifier: Step | None, **samples: Any) -> PipelineSpec:
        """Return the spec of the transformers and any `classifier`, with grids fixed at `params`.

        `samples` are the fields of PipelineSpec that say which samples it is fitted on.
        """
        steps = (*self.transformers, classifier) if classifier else self.transformers
        return PipelineSpec(
            assignment=self.assignment,
            steps=tuple(step.with_params(params) for step in steps),
            metric=self.protocol.metric,
            timed=self.timed,
            **samples,
        )

    def __str__(self) -> str:
        assignment = self.assignment
        seed = f" seed {assignment.seed}" if assignment.seed else ""
        repeat = f" repeat {assignment.repeat}" if assignment.repeat else ""
        return f"{assignment.dataset}{seed}{repeat}: {' > '.join(map(str, self.steps))}"

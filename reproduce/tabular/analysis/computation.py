"""Computing an analysis, as parts that run side by side in the workers.

Each part is a pure function of the data. This module imports none of them, because they need
scikit-learn, and the process that only coordinates them would take a second to load that.
"""

import pkgutil
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from reproduce.io.dataset import Dataset
from reproduce.model_selection.splitters import drop_untestable_classes
from reproduce.model_selection.task import Task, derive_seed
from reproduce.results.loading import CVResult
from reproduce.results.selection import ModelSelection
from reproduce.stats.design import StudyDesign
from reproduce.tabular.analysis.results import Analysis, PermutationTest

# Calls each function on the data, in parallel, and returns the results in order.
Caller = Callable[[Sequence[Callable[[Dataset], Any]]], list[Any]]

_DEFAULT_REFITTED_COUNT, _DEFAULT_FIXED_COUNT = 99, 199  # permutations
_PERMUTATIONS_PER_PART = 10
# A default test is run up to this cost, in permutations × samples × dimensions × classes.
_MAX_DEFAULT_COST = 2_500_000
# A method above this complexity is iterative, and counts as so many times as costly.
_MAX_DIRECT_COMPLEXITY, _ITERATIVE_COST_FACTOR = 2, 10


def compute_analysis(
    dataset: Dataset,
    selection: ModelSelection,
    tasks: Mapping[CVResult, Task],
    n_permutations: int | None,
    call_functions: Caller,
) -> Analysis:
    """Return the analysis of the first repeat of `selection`, whose results `tasks` computed.

    If `n_permutations` is None, the permutation test is run only if it is cheap.
    """
    best, predictions = selection.best, selection.predictions[0]
    task = tasks[best].with_params(best.repeats[0].params)
    fold_tasks = [
        tasks[result].with_params(result.repeats[0].fold_params[fold])
        for fold, result in enumerate(selection.fold_best[: predictions.outer_folds.max() + 1])
    ]
    is_refitted, tested = task.protocol.tests_every_fold, drop_untestable_classes(dataset)
    design = StudyDesign(tested.y_train, tested.groups) if is_refitted else predictions.design
    count = _DEFAULT_REFITTED_COUNT if is_refitted else _DEFAULT_FIXED_COUNT
    count = count if n_permutations is None else n_permutations
    seeds = list(design.iter_permutation_seeds(count, derive_seed(best.run.seed, "permutation")))
    if n_permutations is None and is_refitted and _is_costly(tested, task, len(seeds)):
        seeds = []
    all_seeds = [None, *seeds] if seeds else []  # None stands for the true labels
    size = max(_PERMUTATIONS_PER_PART, len(seeds) // 100)
    parts: list[tuple[Any, ...]] = [
        ("importance:compute_importances", fold_tasks),
        ("features:analyze_features", best.run),
        *(
            ("permutation_test:score_permutations", task, predictions, all_seeds[i : i + size])
            for i in range(0, len(all_seeds), size)
        ),
    ]
    importances, analysis, *errors = call_functions([partial(_compute_part, *p) for p in parts])
    if errors:
        observed, *null_errors = (error for part in errors for error in part)
        test = PermutationTest(
            observed=observed,
            null_errors=tuple(null_errors),
            p_value=(1 + sum(error <= observed for error in null_errors)) / (1 + len(seeds)),
            scheme=design.scheme,
            null_model="selected" if is_refitted else "fixed",
            is_exhaustive=len(seeds) < count,
        )
        analysis = replace(analysis, permutation_test=test)
    return replace(analysis, importances=importances)


def _compute_part(name: str, *arguments: Any) -> Any:
    """Call the function "module:name" of this package, on one BLAS thread."""
    function = pkgutil.resolve_name(f"{__package__}.{name}")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def _is_costly(dataset: Dataset, task: Task, n_permutations: int) -> bool:
    """Return whether cross-validating `task` so many times is too slow for a default run."""
    (n_samples, n_dimensions), steps = dataset.X_train.shape, task.steps[1:]
    if steps[0].method.is_rotation_invariant:  # it then works in the span of the samples
        n_dimensions = min(n_dimensions, n_samples)
    n_dimensions = max(n_dimensions, n_samples // 4)  # which allows for a kernel matrix
    cost = n_permutations * n_samples * n_dimensions * len(dataset.classes)
    is_iterative = any(step.method.complexity > _MAX_DIRECT_COMPLEXITY for step in steps)
    return cost * (_ITERATIVE_COST_FACTOR if is_iterative else 1) > _MAX_DEFAULT_COST

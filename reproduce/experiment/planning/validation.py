"""Validating an experiment and a request before anything is computed."""

from collections.abc import Iterator

from reproduce.config.claims import Claim
from reproduce.config.loading import (
    ConfigError,
    ExperimentFile,
    load_builtin_experiments,
    validate_choice,
)
from reproduce.config.schema import NO_REDUCER, Block, Experiment, Settings, StudyBlock
from reproduce.datasets.catalogue import CATALOGUE
from reproduce.errors import UsageError, format_exception
from reproduce.experiment.planning.params import group_by_method
from reproduce.experiment.planning.planner import SEED, Plan
from reproduce.experiment.request import Request
from reproduce.methods.registry import (
    CLASSIFIERS,
    METHODS,
    PREPROCESSORS,
    REDUCERS,
    find_method,
    split_reducer,
)
from reproduce.model_selection.method import Method, import_estimator
from reproduce.model_selection.task import Step

_MANY_CLASSES = 100


def validate_request(request: Request, experiment: Experiment) -> None:
    """Raise UsageError if `request` names a method or parameter that `experiment` cannot use."""
    for reducer in request.reducers:
        _check_reducer("", reducer, experiment)
    for classifier in request.classifiers:
        _check_classifier("", classifier, experiment)
    _check_settings("--set ", group_by_method(request.param_grid), experiment)


def validate_plans(plans: list[Plan], request: Request) -> None:
    """Raise UsageError if `plans` ignore a parameter of `request`, or have an invalid value."""
    for plan in plans:
        keys: dict[str, list[str]] = {}
        for configuration, repeats in plan.configurations:
            task_keys = [task.key for task in repeats]
            if keys.setdefault(configuration.key, task_keys) != task_keys:
                raise UsageError(
                    f"two blocks of the study {configuration.study} give {configuration.reducer} "
                    "different `settings`, so one would replace the other. Give them as `vary`."
                )
    tasks = [task for plan in plans for task in plan.all_tasks]
    steps = {
        str(s): s for task in tasks for s in [*task.steps, *filter(None, [task.tuning_classifier])]
    }
    used = {step.name for step in steps.values()}
    reducing = {step.name: step.method for t in tasks if t.dim for step in t.transformers[-1:]}
    for name, settings in group_by_method(request.param_grid).items():
        if name in reducing and reducing[name].dim_parameter in settings:
            raise UsageError(f"give the dimensions of {name} with --dims, not --set.")
        if name not in used:
            raise UsageError(
                f"this run does not use {name}. Add that method, or omit its parameters."
            )
    for step in steps.values():
        if step.method.is_custom or request.param_grid or plans[0].run.experiment_text:
            _check_values(step)


def _check_values(step: Step) -> None:
    """Raise UsageError if the estimator of `step` rejects any value in its parameter grid."""
    varied = [{name: value} for name, values in step.param_grid.items() for value in values]
    for overrides in varied or [{}]:
        params = {**step.with_params({}).params, **overrides}
        try:
            estimator = step.method.build_estimator(params, random_state=0)
            if not step.method.is_custom:
                getattr(estimator, "check_parameters", dict)()
                step.method.validate_protocol_params(params)
        except Exception as error:
            raise UsageError(f"{step.name}: {format_exception(error)}") from error


def validate_experiment(file: ExperimentFile) -> None:
    """Raise UsageError if `file` names a method, parameter, data set or study that is unknown.

    The structure of the file has already been validated by the parser.
    """
    experiment = file.experiment
    try:
        for name in experiment.methods:
            if name in METHODS or name == NO_REDUCER or "+" in name or name != name.lower():
                raise ConfigError(f"methods.{name}", "give a lower-case name that is not built in.")
        for key, block in _iter_blocks(experiment):
            _check_block(key, block, experiment)
        _check_settings("settings.", experiment.settings, experiment)
        tested = group_by_method(dict.fromkeys(experiment.chosen_on_test, 0))
        _check_settings("chosen_on_test: ", tested, experiment)
        if experiment.tuning_classifier:
            _check_classifier("judge", experiment.tuning_classifier, experiment)
        for name in experiment.datasets:
            _check_dataset(name, experiment)
        _check_references(experiment)
    except ConfigError as error:
        raise UsageError(f"{file.path or file.name}: {error}") from error


def _iter_blocks(experiment: Experiment) -> Iterator[tuple[str, Block | StudyBlock]]:
    """Yield each block of `experiment` and of its studies, after its key for error messages."""
    for position, block in enumerate(experiment.blocks, start=1):
        yield f"blocks[{position}]", block
    for name, study in experiment.studies.items():
        for position, study_block in enumerate(study.blocks, start=1):
            yield f"studies.{name}.blocks[{position}]", study_block


def _check_block(key: str, block: Block | StudyBlock, experiment: Experiment) -> None:
    for reducer in block.reducers:
        _check_reducer(f"{key}.reducers", reducer, experiment)
    for classifier in block.classifiers or ():
        _check_classifier(f"{key}.classifiers", classifier, experiment)
    for dataset in block.datasets or ():
        validate_choice(f"{key}.datasets", dataset, experiment.datasets, "data set")
    _check_settings(f"{key}.settings.", block.settings, experiment)
    is_study = isinstance(block, StudyBlock)
    varied = {k: list(values) for k, values in block.vary.items() if not (is_study and k == SEED)}
    _check_settings(f"{key}.vary.", group_by_method(varied), experiment)
    if isinstance(block, StudyBlock):
        if not all(isinstance(seed, int) for seed in block.vary.get(SEED, ())):
            raise ConfigError(f"{key}.vary.{SEED}", "the seeds must be integers.")
        return
    reducer_steps = {name for reducer in block.reducers for name in split_reducer(reducer)}
    if not block.apart and (block.joint or set(block.settings) - reducer_steps):
        raise ConfigError(
            key,
            "these reducers would be scored differently from the others. "
            "Move the settings out of the block, or say how they differ in `apart`.",
        )


def _check_dataset(name: str, experiment: Experiment) -> None:
    key, spec = f"datasets.{name}", experiment.datasets[name]
    if spec.train is None and name not in CATALOGUE:
        from reproduce.datasets.synthetic import SAMPLERS

        validate_choice(
            key, name, [*CATALOGUE, *SAMPLERS], "built-in data set", ", or give `train`"
        )
    for step in spec.prepare:
        _check_method(f"{key}.prepare", step, [*PREPROCESSORS, *REDUCERS], "step", experiment)
    _check_settings(f"{key}.settings.", spec.settings, experiment)
    if spec.compare_with:
        validate_choice(
            f"{key}.compare_with", spec.compare_with, load_builtin_experiments(), "paper"
        )
    for field in "published", "published_deviation", "published_basis":
        for classifier, by_reducer in getattr(spec, field).items():
            _check_classifier(f"{key}.{field}", classifier, experiment)
            for reducer in by_reducer:
                _check_reducer(f"{key}.{field}.{classifier}", reducer, experiment)


def _check_references(experiment: Experiment) -> None:
    """Raise ConfigError if a table, claim or cause of `experiment` has an unknown name."""
    if experiment.seed_study:
        validate_choice("seed_study", experiment.seed_study, experiment.studies, "study")
    for field in "tables", "claims", "causes":
        for position, part in enumerate(getattr(experiment, field), start=1):
            key = f"{field}[{position}]"
            for dataset in part.datasets or ():
                validate_choice(f"{key}.datasets", dataset, experiment.datasets, "data set")
            if study := getattr(part, "study", None):
                validate_choice(f"{key}.study", study, experiment.studies, "study")
            if isinstance(part, Claim) and part.reducer:
                for reducer in part.reducer, *part.baselines:
                    _check_reducer(key, reducer, experiment)
                for classifier in part.classifiers:
                    _check_classifier(f"{key}.classifiers", classifier, experiment)


def _check_method(
    key: str,
    name: str,
    builtin: list[str],
    noun: str,
    experiment: Experiment,
    attribute: str | None = None,
) -> Method:
    """Return the method `name`. Raise ConfigError for `key` if it is unknown or cannot be used.

    A custom estimator's class must have `attribute`. A factory function is not checked for it,
    because its result is known only when it is called.
    """
    if ":" not in name:
        validate_choice(key, name, [*builtin, *experiment.methods], noun, ", or module:Class")
    method = find_method(name, experiment)
    assert method
    if method.is_custom:
        try:
            factory = import_estimator(method.estimator)
        except Exception as error:
            raise ConfigError(key, f"cannot load {method.estimator!r}: {error}") from error
        if attribute and isinstance(factory, type) and not hasattr(factory, attribute):
            needs = f"take {method.dim_parameter} and " if attribute == "transform" else ""
            raise ConfigError(key, f"{name} must {needs}have a {attribute} method.")
    return method


def _check_reducer(key: str, reducer: str, experiment: Experiment) -> None:
    names = split_reducer(reducer)
    for name in names:
        builtin = [*REDUCERS, *(PREPROCESSORS if name != names[-1] else [])]
        method = _check_method(key, name, builtin, "reducer", experiment, "transform")
    if names and method.is_custom:
        params = method.list_params()
        if params is not None and method.dim_parameter not in params:
            raise ConfigError(key, f"{names[-1]} must take {method.dim_parameter}.")


def _check_classifier(key: str, name: str, experiment: Experiment) -> None:
    _check_method(key, name, list(CLASSIFIERS), "classifier", experiment, "predict")


def _check_settings(prefix: str, settings: Settings, experiment: Experiment) -> None:
    """Raise ConfigError if `settings` has an unknown method or parameter, or conflicting ones.

    The error's key starts with `prefix`. `experiment` declares the custom methods.
    """
    for name, values in settings.items():
        method = _check_method(prefix + name, name, list(METHODS), "method", experiment)
        known = method.list_params()
        for setting, value in values.items():
            key = f"{prefix}{name}.{setting}"
            validate_choice(key, setting, known or values, "parameter")
            if value in ([], ()):
                raise ConfigError(key, "give at least one value.")
        if len(conflicts := [k for k in method.exclusive_params if k in values]) > 1:
            raise ConfigError(prefix + name, f"give only one of {' and '.join(conflicts)}.")


def iter_cost_warnings(plans: list[Plan]) -> Iterator[str]:
    """Yield a warning for each of `plans` that has so many classes that it may take hours."""
    for plan in plans:
        steps = (step for task in plan.all_tasks for step in task.steps)
        if plan.run.n_classes > _MANY_CLASSES and any(step.method.cost >= 1 for step in steps):
            yield (
                f"With {plan.run.n_classes:,} classes, this run may take hours, as most methods' "
                "work grows with the classes or with their square. For a result within a minute "
                "or so, press Ctrl-C and add --reducers lda,pca --classifiers nn "
                "--set lda.shrinkage=0.1."
            )

"""Turning a request into a plan for each table and study that it names."""

from pathlib import Path

from reproduce.config.loading import (
    HOLDOUT,
    ExperimentFile,
    find_paper,
    list_builtin_papers,
    open_experiment,
)
from reproduce.config.schema import Experiment
from reproduce.datasets.catalogue import CATALOGUE
from reproduce.errors import UsageError
from reproduce.experiment.planning.planner import Plan, Planner
from reproduce.experiment.planning.validation import (
    validate_experiment,
    validate_plans,
    validate_request,
)
from reproduce.experiment.request import Request
from reproduce.options import TableSource, is_frame
from reproduce.papers.runs import create_builtin_plan
from reproduce.storage.store import Store

_ARCHIVE_SUFFIXES = ".gz", ".bz2", ".xz", ".zip"
# A target is an experiment file, a data set, and a study or None for the main table.
_Target = tuple[ExperimentFile, str, str | None]


def plan_request(request: Request, store: Store, data_dir: Path) -> list[Plan]:
    """Return the plans for `request`, given the results in `store` and the data in `data_dir`.

    An invalid request raises UsageError here, before anything is computed or written.
    """
    request.validate_combination()
    plans, planners = [], dict[tuple[ExperimentFile, str], Planner]()
    for file, dataset, study in _list_targets(request):
        if (file, dataset) not in planners:
            validate_request(request, file.experiment)
            if request.train is None and not file.experiment.get_dataset(dataset).train:
                plan = create_builtin_plan(file, request, dataset, data_dir)
            else:
                # This module is slow to import.
                from reproduce.tabular.runs import create_table_plan

                plan = create_table_plan(file, request, dataset, store)
            planners[file, dataset] = Planner(plan, request)
        planner = planners[file, dataset]
        plans.append(planner.plan_study(study) if study else planner.plan_table())
    validate_plans(plans, request)
    return plans


def _list_targets(request: Request) -> list[_Target]:
    """Return the experiment file, data set and study of each plan that `request` needs."""
    has_table = request.train is not None
    name = request.experiment or (HOLDOUT if has_table or request.protocol == HOLDOUT else None)
    files = [open_experiment(name)] if name else list_builtin_papers()
    if files[0].path:
        validate_experiment(files[0])
    if has_table:
        return [(files[0], request.name or _get_default_name(request.train), None)]
    if request.study:
        return _filter_targets(request, _list_studies(files, request.study))
    tables: list[_Target] = [
        (file, dataset, None)
        for file in files
        for dataset in _list_table_datasets(file.experiment)
        # A data set that two papers share belongs to the first.
        if name or find_paper(dataset) is file
    ]
    return _filter_targets(
        request, tables + (_list_studies(files, ("all",)) if request.all else [])
    )


def _get_default_name(source: TableSource) -> str:
    """Return the default data set name for `source`: the file's stem, or "frame"."""
    if is_frame(source):
        return "frame"
    return (source.with_suffix("") if source.suffix.lower() in _ARCHIVE_SUFFIXES else source).stem


def _list_table_datasets(experiment: Experiment) -> list[str]:
    """Return the data sets of `experiment`, except synthetic ones that only serve a study."""
    studied = {name for study in experiment.studies.values() for name in study.datasets}
    specs = experiment.datasets.items()
    return [name for name, spec in specs if name in CATALOGUE or spec.train or name not in studied]


def _list_studies(files: list[ExperimentFile], requested: tuple[str, ...]) -> list[_Target]:
    """Return a target for each data set of the `requested` studies in `files`."""
    known = [name for file in files for name in file.experiment.studies]
    for name in requested:
        if name not in [*map(str.lower, known), "all"]:
            raise UsageError(f"unknown study {name!r}. Choose from {', '.join([*known, 'all'])}.")
    return [
        (file, dataset, name)
        for file in files
        for name, study in file.experiment.studies.items()
        if name.lower() in requested or "all" in requested
        for dataset in study.datasets
    ]


def _filter_targets(request: Request, targets: list[_Target]) -> list[_Target]:
    """Return those of `targets` whose data set `request` names. By default, that is all of them."""
    if not targets:
        raise UsageError(
            f"{request.experiment} names no data. Add [datasets.NAME], or give --train."
        )
    datasets = {dataset.lower(): dataset for _, dataset, _ in targets}
    text = request.dataset or "all"
    requested = [text] if text.lower() in datasets else [name.strip() for name in text.split(",")]
    for name in requested:
        if name.lower() not in [*datasets, "all"]:
            choices = ", ".join(map(repr, datasets.values()))
            raise UsageError(f"--dataset {name!r} is not one of {choices} or 'all'.")
    return [
        target for target in targets if {"all", target[1].lower()} & set(map(str.lower, requested))
    ]

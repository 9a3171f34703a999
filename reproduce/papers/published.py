"""Comparing results with a paper's published errors, and selecting the runs to compare."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from reproduce.config.loading import list_builtin_papers, load_builtin_experiments
from reproduce.config.schema import Cause, PublishedFigures
from reproduce.results.loading import CVResult, group_results, rank_name
from reproduce.stats.estimates import Z_95, compute_wilson_interval
from reproduce.storage.records import PENDING

MATCHES, LOWER, HIGHER = VERDICTS = "matches", "lower", "higher"


class Published(NamedTuple):
    """A paper's figures for one configuration, and how our result compares with them."""

    error: float | None = None
    std: float | None = None
    n_basis: float | None = None
    difference: float | None = None  # This is our error minus the paper's.
    verdict: str | None = None  # Only an unchanged run of the paper's protocol has a verdict.
    cause: Cause | None = None  # This is the experiment's explanation of the difference.


def _is_extra_row(result: CVResult) -> bool:
    """Return whether a block's `vary` added `result` to the configurations of the paper."""
    blocks = [] if result.study else result.run.experiment.get_blocks(result.dataset)
    variants = (variant for block in blocks for variant in block.variants)
    return any(item in result.variant.items() for variant in variants for item in variant.items())


def get_published(result: CVResult) -> Published:
    """Return the paper's numbers for the configuration of `result`, and how `result` compares."""
    if _is_extra_row(result):
        return Published()
    run, dataset = result.run, result.run.experiment.get_dataset(result.dataset)
    if paper := dataset.compare_with:
        dataset = load_builtin_experiments()[paper].experiment.get_dataset(result.dataset)
    error, std, n_basis = (
        _look_up_figure(result, figures)
        for figures in (dataset.published, dataset.published_deviation, dataset.published_basis)
    )
    if not result.is_done or error is None:
        return Published(error, std, n_basis)
    if run.changes or result.changed or result.study or result.variant or paper:
        return Published(error, std, n_basis, result.error - error)
    if std is None:
        low, high = compute_wilson_interval(error, run.n_test)
    else:
        low, high = error - Z_95 * std, error + Z_95 * std
    verdict = LOWER if result.error < low else HIGHER if result.error > high else MATCHES
    cause = None if verdict == MATCHES else _find_cause(result, verdict)
    return Published(error, std, n_basis, result.error - error, verdict, cause)


def _look_up_figure(result: CVResult, figures: PublishedFigures) -> float | None:
    """Return the number in `figures` for the configuration of `result`, or None."""
    by_dim = figures.get(result.classifier, {}).get(result.reducer, {})
    return by_dim.get(result.dim) if result.is_reduced else next(iter(by_dim.values()), None)


def _find_cause(result: CVResult, verdict: str) -> Cause | None:
    """Return the experiment's first cause that applies to `result` and `verdict`, or None."""
    values = result.dataset, result.reducer, result.dim, result.classifier
    for cause in result.run.experiment.causes:
        filters = zip(
            values, (cause.datasets, cause.reducers, cause.dims, cause.classifiers), strict=True
        )
        if cause.verdict in (None, verdict) and all(
            f is None or value in f for value, f in filters
        ):
            return cause
    return None


def group_by_cause(results: Iterable[CVResult]) -> dict[Cause | None, list[CVResult]]:
    """Return those of `results` that differ from the paper, grouped by their cause."""
    differing = (result for result in results if get_published(result).verdict in (LOWER, HIGHER))
    return group_results(differing, lambda result: get_published(result).cause)


def sort_as_published(results: Iterable[CVResult]) -> list[CVResult]:
    """Return `results` sorted by data set, in the order in which the papers list them."""
    datasets = [name for paper in list_builtin_papers() for name in paper.experiment.datasets]
    return sorted(results, key=lambda result: rank_name(result.dataset, datasets))


def _group_by_run(results: Iterable[CVResult]) -> Iterator[list[list[CVResult]]]:
    """For each table or study of a data set in `results`, yield its results grouped by run."""
    for table in group_results(results, lambda result: (result.dataset, result.study)).values():
        yield list(group_results(table, lambda result: result.run).values())


def select_latest(results: Iterable[CVResult]) -> list[CVResult]:
    """Return the latest run's results for each table and study. `results` must be latest first."""
    return sort_as_published(result for runs in _group_by_run(results) for result in runs[0])


def select_reference(results: Iterable[CVResult]) -> list[CVResult]:
    """Return, for each table and study in `results`, those of the most complete unchanged run.

    A later run that is partial or changed therefore does not hide a verdict.
    """

    def rank_run(table: list[CVResult]) -> tuple[int, bool]:
        if table[0].study:
            completeness = int(all(result.status != PENDING for result in table))
        else:
            completeness = sum(get_published(result).difference is not None for result in table)
        return completeness, table[0].run.seeds == (0,)

    unchanged = [result for result in results if not (result.run.changes or result.changed)]
    return sort_as_published(
        r for runs in _group_by_run(unchanged) for r in max(runs, key=rank_run)
    )

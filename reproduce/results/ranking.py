"""Ranking the pipelines that several data sets have in common."""

from typing import NamedTuple

import numpy as np

from reproduce.results.loading import CVResult, filter_study, group_results
from reproduce.results.names import append_variant
from reproduce.stats.ranks import RankTest, compare_ranks
from reproduce.storage.records import Run


class Ranking(NamedTuple):
    """The errors and ranks of pipelines, in arrays of shape (n_pipelines, n_datasets)."""

    names: list[str]  # There is one name for each pipeline.
    runs: list[Run]  # There is one run for each data set.
    dims: list[list[int]]  # Each data set's errors are averaged over these dimensions.
    errors: np.ndarray
    stds: np.ndarray  # The standard deviations over the repeats are NaN for a single repeat.
    test: RankTest
    results: list[CVResult]  # These results were ranked.
    omitted: list[str]  # These pipelines and data sets have no comparable results.


def _format_pipeline(result: CVResult) -> str:
    return append_variant(f"{result.reducer_title} + {result.classifier_title}", result)


def rank_pipelines(results: list[CVResult]) -> Ranking | None:
    """Return the ranking of the pipelines in `results`, which have one run of each data set.

    A data set counts once, with each pipeline's mean error over the dimensions that all have.
    Return None unless two pipelines can be compared on two data sets.
    """
    reduced = [r for r in filter_study(results, None) if r.is_done and r.is_reduced and not r.apart]
    tables = {
        run: group_results(table, _format_pipeline)
        for run, table in group_results(reduced, lambda r: r.run).items()
    }
    all_names = list(group_results(reduced, _format_pipeline))
    omitted = [run.title for run, table in tables.items() if len(table) < 2]
    tables = {run: table for run, table in tables.items() if len(table) > 1}
    names = [name for name in all_names if all(name in table for table in tables.values())]
    if len(names) < 2:
        return None
    columns: dict[Run, list[list[CVResult]]] = {}
    for run, table in tables.items():
        if dims := set.intersection(*({result.dim for result in table[name]} for name in names)):
            columns[run] = [[r for r in table[name] if r.dim in dims] for name in names]
        else:
            omitted.append(run.title)
    if len(columns) < 2:
        return None
    by_repeat = [np.array(list(map(_average_dimensions, column))) for column in columns.values()]
    errors = np.array([values.mean(axis=1) for values in by_repeat])
    stds = [
        values.std(axis=1, ddof=1) if values.shape[1] > 1 else [np.nan] * len(names)
        for values in by_repeat
    ]
    return Ranking(
        names=names,
        runs=list(columns),
        dims=[[result.dim for result in column[0]] for column in columns.values()],
        errors=errors.T,
        stds=np.transpose(stds),
        test=compare_ranks(errors),
        results=[result for column in columns.values() for series in column for result in series],
        omitted=[*(name for name in all_names if name not in names), *omitted],
    )


def _average_dimensions(series: list[CVResult]) -> np.ndarray:
    """Return each repeat's error, averaged over the results in `series`."""
    errors = [[repeat.scores[r.run.metric].value for repeat in r.repeats] for r in series]
    return np.mean(errors, axis=0)

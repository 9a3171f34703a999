"""One table across data sets: each pipeline's errors and mean rank, with the tests."""

import math
from collections.abc import Iterator

from reproduce.formatting import format_p_value, join_with_and
from reproduce.reporting.tables.cells import format_error, format_number
from reproduce.reporting.tables.model import Cell, Note, Row, Section, Table
from reproduce.reporting.tables.notes import (
    describe_repeats,
    iter_search_notes,
    list_outdated_notes,
)
from reproduce.results.names import format_run_names
from reproduce.results.ranking import Ranking
from reproduce.stats.estimates import BALANCED
from reproduce.storage.records import Run

_FEW_DATASETS = 10


def make_rank_section(ranking: Ranking, name: str = "summary") -> Section:
    """Return a section with the table of `ranking`, called `name`, and notes on its tests."""
    test, rows = ranking.test, []
    best = test.find_cliques()[0]
    for index, pipeline in enumerate(ranking.names):
        cells = [
            format_number(error, std=None if math.isnan(std) else std)
            for error, std in zip(ranking.errors[index], ranking.stds[index], strict=True)
        ]
        is_bold = index in best and len(best) < len(ranking.names)
        rows.append(Row([pipeline], [*cells, Cell(f"{test.mean_ranks[index]:.2f}", bold=is_bold)]))
    header = [
        run.title + ", balanced" * (run.metric == BALANCED) + _get_marks(ranking, run)
        for run in ranking.runs
    ]
    caption = f"Test error (%) and mean rank on {len(ranking.runs)} data sets"
    notes = [*map(Note, _describe_errors(ranking)), *map(Note, _describe_tests(ranking))]
    notes += [note for note in iter_search_notes(ranking.results) if note.mark]
    return Section(
        name=f"about-{name}",
        title="Across data sets",
        source=f"From {format_run_names(ranking.results)}.",
        tables=[Table(name, caption, ["Method"], [*header, "Mean rank"], rows)],
        notes=[*notes, *list_outdated_notes(ranking.results)],
    )


def _get_marks(ranking: Ranking, run: Run) -> str:
    """Return the distinct marks on the results of `run` in `ranking`."""
    marks = (mark for r in ranking.results if r.run == run for mark in format_error(r).marks)
    return "".join(sorted(set(marks)))


def _describe_errors(ranking: Ranking) -> Iterator[str]:
    titles_by_dims: dict[str, list[str]] = {}
    for run, dims in zip(ranking.runs, ranking.dims, strict=True):
        text = (
            f"the mean over dimensions {join_with_and(dims)}"
            if dims[1:]
            else f"at dimension {dims[0]}"
        )
        titles_by_dims.setdefault(text, []).append(run.title)
    texts = (
        f"{k} for {join_with_and(v)}" if len(titles_by_dims) > 1 else k
        for k, v in titles_by_dims.items()
    )
    yield f"Errors are {'; '.join(texts)}."
    yield from describe_repeats(ranking.results)
    if ranking.omitted:
        yield f"Omitted, for lack of results in common: {join_with_and(ranking.omitted)}."


def _describe_tests(ranking: Ranking) -> Iterator[str]:
    test, n_datasets, n_methods = ranking.test, len(ranking.runs), len(ranking.names)
    p_value = format_p_value(test.p_value)
    yield f"Friedman's test: statistic {test.statistic:.2f}, {p_value} by permutation."
    if n_datasets < test.min_datasets:
        yield (
            f"There are too few data sets for these tests to tell {n_methods} methods apart: they "
            f"need at least {test.min_datasets}."
        )
        return
    difference = test.critical_difference
    yield f"Nemenyi's post-hoc test: the critical difference in mean rank is {difference:.2f}."
    if len(test.find_cliques()) > 1:
        yield "Bold ranks do not differ significantly from the best, at 5%."
    else:
        yield "No two methods differ significantly, at 5%."
    if n_datasets < _FEW_DATASETS:
        yield f"With only {n_datasets} data sets, these tests detect little."

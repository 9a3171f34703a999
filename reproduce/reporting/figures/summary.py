"""The figures that go with a summary, as the page and the Python API request them."""

from typing import NamedTuple

from reproduce.errors import UsageError
from reproduce.formatting import capitalize_first, format_quoted
from reproduce.reporting.figures.figure import Figure
from reproduce.reporting.figures.performance import (
    make_calibration_figure,
    make_confusion_figure,
    make_permutation_figure,
    make_precision_recall_figure,
    make_roc_figure,
)
from reproduce.reporting.figures.runs import make_dimension_figure, make_signature_figure
from reproduce.reporting.figures.scores import make_model_loadings, make_reducer_scores
from reproduce.tabular.scores import (
    SampleColumn,
    find_score_results,
    select_score_result,
)
from reproduce.tabular.summary import Summary

__all__ = ["make_confusion_figure", "make_loading_figure", "make_roc_figure", "make_score_figure"]


class SummaryFigures(NamedTuple):
    by_reducer: dict[str, list[Figure]]  # its scores and any loadings, by its title
    performance: list[Figure]
    model_sizes: list[Figure]  # error against the numbers of dimensions and of features

    def list_figures(self) -> list[Figure]:
        groups = *self.by_reducer.values(), self.performance, self.model_sizes
        return [figure for group in groups for figure in group]


def make_summary_figures(summary: Summary, column: SampleColumn | None = None) -> SummaryFigures:
    """Make all figures of a summary. `column` colours the score plots."""
    by_reducer = {
        capitalize_first(result.reducer_title): [
            make_reducer_scores(summary, result, column),
            *filter(None, [make_model_loadings(result)]),
        ]
        for result in find_score_results(summary).values()
    }
    performance = [
        make_confusion_figure(summary),
        make_roc_figure(summary),
        make_precision_recall_figure(summary),
        make_calibration_figure(summary),
        make_permutation_figure(summary),
    ]
    sizes = [make_dimension_figure(summary), make_signature_figure(summary)]
    return SummaryFigures(by_reducer, list(filter(None, performance)), list(filter(None, sizes)))


def make_score_figure(
    summary: Summary, reducer: str | None = None, column: SampleColumn | None = None
) -> Figure | None:
    """Make the score plot of `reducer`, by default the first, coloured by `column` if given."""
    result = select_score_result(summary, reducer)
    return make_reducer_scores(summary, result, column) if result else None


def make_loading_figure(summary: Summary, reducer: str | None = None) -> Figure | None:
    """Make the loadings of a reducer's score plot, or by default of the recommended model.

    If that is nonlinear, the default is the first score plot that has loadings, if there is any.
    """
    results = find_score_results(summary)
    if reducer is None:
        figures = map(make_model_loadings, [summary.recommended, *results.values()])
        return next(filter(None, figures), None)
    if reducer in results and (figure := make_model_loadings(results[reducer])):
        return figure
    linear = [name for name, result in results.items() if make_model_loadings(result)]
    choices = format_quoted(linear, len(linear)) or "none"
    raise UsageError(f"reducer {reducer!r} has no loadings in this run. There are {choices}.")

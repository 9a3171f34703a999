"""Which figures the report and the export show for a summary."""

from itertools import chain
from typing import NamedTuple

from reproduce.formatting import capitalize_first
from reproduce.reporting.figures import performance
from reproduce.reporting.figures.box_plots import make_box_figure
from reproduce.reporting.figures.figure import Figure
from reproduce.reporting.figures.outliers import make_outlier_figure
from reproduce.reporting.figures.runs import make_dimension_figure, make_signature_figure
from reproduce.reporting.figures.scores import make_model_loadings, make_score_figure
from reproduce.tabular.scores import SampleColumn, list_reported_results
from reproduce.tabular.summary import Summary


class SummaryFigures(NamedTuple):
    outliers: Figure | None
    # Each reducer's score plot and loadings, if it has any, by the reducer's title.
    scores: dict[str, list[Figure]]
    performance: list[Figure]
    box_plots: Figure | None

    def to_list(self) -> list[Figure]:
        scores = chain(*self.scores.values())
        return list(filter(None, [self.outliers, *scores, *self.performance, self.box_plots]))


def make_summary_figures(summary: Summary, column: SampleColumn | None = None) -> SummaryFigures:
    """Return the figures of `summary`, with score plots coloured by `column` or else by class."""
    scores = {
        capitalize_first(result.reducer_title): [
            make_score_figure(summary, result, column),
            *filter(None, [make_model_loadings(result)]),
        ]
        for result in list_reported_results(summary)
    }
    figures = [
        performance.make_confusion_figure(summary),
        performance.make_roc_figure(summary),
        performance.make_permutation_figure(summary),
        make_dimension_figure(summary),
        make_signature_figure(summary),
    ]
    return SummaryFigures(
        make_outlier_figure(summary), scores, list(filter(None, figures)), make_box_figure(summary)
    )

"""The critical-difference diagram."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from reproduce.reporting.figures.figure import COLORS, GREY, Figure, Panel, shorten_label
from reproduce.results.ranking import Ranking


def make_rank_figure(ranking: Ranking, name: str) -> Figure:
    """Return the critical-difference diagram of `ranking`, as a figure called `name`."""
    caption = (
        "Mean ranks across data sets; lower is better. A bar joins methods that do not differ "
        "significantly, by Friedman's and Nemenyi's tests."
    )
    return Figure(
        name=name,
        caption=caption,
        panels=[Panel("Critical-difference diagram", partial(_plot_ranks, ranking))],
    )


def _plot_ranks(ranking: Ranking, axes: Axes) -> None:
    """Plot `ranking` on `axes`, with one row for each method so that long names stay legible."""
    test, n_methods = ranking.test, len(ranking.names)
    ranks, order = test.mean_ranks, np.argsort(test.mean_ranks, kind="stable")
    cliques = [clique for clique in test.find_cliques() if len(clique) > 1]
    top = -1 - 0.4 * len(cliques)
    for row, index in enumerate(order):
        axes.plot([0.8, ranks[index], ranks[index]], [row, row, top], color=GREY, linewidth=0.8)
        axes.plot(ranks[index], row, "o", color=COLORS[0])
    for row, clique in enumerate(cliques):
        axes.plot(
            ranks[[clique[0], clique[-1]]], [-0.8 - 0.4 * row] * 2, color="black", linewidth=3
        )
    end, y = 1 + test.critical_difference, n_methods + 0.2
    axes.plot([1, end], [y, y], "|-", color="black")
    axes.text(1, y - 0.15, f" critical difference {test.critical_difference:.2f}", va="bottom")
    axes.set_yticks(range(n_methods), [shorten_label(ranking.names[index]) for index in order])
    axes.set(xlim=(0.8, max(n_methods, end) + 0.2), ylim=(y + 0.3, top), xlabel="mean rank")
    axes.set_xticks(range(1, n_methods + 1, 1 + n_methods // 12))
    axes.xaxis.set(ticks_position="top", label_position="top")
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)

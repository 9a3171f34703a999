"""Figure 1 of the IST paper."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle

from matplotlib.axes import Axes

from reproduce.reporting.figures.figure import COLORS, Figure, Panel, add_legend_below
from reproduce.results.loading import CVResult

_ANGLE_TOLERANCE = 3  # Projections within this many degrees are drawn as one line.


def iter_figures(results: Sequence[CVResult]) -> Iterator[Figure]:
    """Yield the paper's Figure 1, if `results` include its study."""
    results = [result for result in results if result.study == "figure1"]
    baseline = next((result for result in results if not result.is_reduced), None)
    lines: list[list[CVResult]] = []
    for result in (result for result in results if result.is_reduced):
        last = lines[-1][0] if lines else None
        if (
            last
            and last.reducer == result.reducer
            and abs(result.angle - last.angle) < _ANGLE_TOLERANCE
        ):
            lines[-1].append(result)
        else:
            lines.append([result])
    if baseline is None or not lines:
        return

    def draw_axes(axes: Axes) -> None:
        points, labels = baseline.arrays.embedding, baseline.arrays.embedding_labels
        for code, (marker, shade) in enumerate([("o", "#b5b5b5"), ("*", "#555555")]):
            class_points, name = points[labels == code], f"class {code + 1}"
            axes.plot(*class_points.T, marker, color=shade, markersize=3 + code, mew=0, label=name)
        for line, color, dashes in zip(lines, cycle(COLORS), cycle(["-", "--", "-.", ":"])):
            degrees = ", ".join(
                str(degree) for result in line for degree in result.variant.values()
            )
            label = line[0].reducer_title + (f", degree {degrees}" if degrees else "")
            angle = math.radians(line[0].angle)
            direction = math.cos(angle), math.sin(angle)
            axes.axline((0, 0), direction, label=label, linewidth=2, color=color, linestyle=dashes)
        axes.set(xlabel="x", ylabel="y", aspect="equal")
        add_legend_below(axes, 2)

    caption = (
        "The IST paper's Figure 1, on data constructed to its description: an illustration, "
        "not the author's points. Only the y axis separates the two classes."
    )
    panels = [Panel("Lines of projection", draw_axes)]
    yield Figure(name="figure1", caption=caption, panels=panels)

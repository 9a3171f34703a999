"""The cells and rows that all tables of errors share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from reproduce.papers.published import get_published
from reproduce.reporting.tables.model import (
    ABSENT,
    DEVIATION_MARK,
    OPTIMISTIC_MARK,
    OUTDATED_MARK,
    UNDEFINED_MARK,
    Cell,
    Row,
    make_cause_anchor,
)
from reproduce.results.loading import CVResult
from reproduce.stats.estimates import ERROR
from reproduce.storage.records import UNDEFINED

CellFormatter = Callable[[CVResult], Cell]


def format_number(value: float | None, spec: str = ".2f", std: float | None = None) -> Cell:
    """Return a cell of `value` in the format `spec`, followed by `std` if that is given."""
    if value is None:
        return Cell(ABSENT)
    return Cell(f"{value:{spec}}" + ("" if std is None else f" {DEVIATION_MARK} {std:.2f}"))


def format_error(result: CVResult) -> Cell:
    """Return a cell with the error of `result` and its marks or, if unfinished, its status."""
    if not result.is_done:
        return Cell(
            UNDEFINED_MARK if result.status == UNDEFINED else result.status, style=result.status
        )
    marks = OPTIMISTIC_MARK * bool(result.chosen_on_test) + OUTDATED_MARK * bool(result.outdated)
    return replace(format_number(result.estimate.value, std=result.estimate.std), marks=marks)


def format_published(result: CVResult) -> Cell:
    """Return a cell with the paper's error for the configuration of `result`."""
    published = get_published(result)
    return format_number(published.error, std=published.std)


def get_early_stopping_iterations(result: CVResult) -> float | None:
    """Return the reducer's iteration count in `result`, or None if it used no early stopping."""
    names = (f"{method}.stop_on_validation" for method in result.revisions)
    stops_early = any(any(result.get_param_values(name)) for name in names)
    return result.get_metric("n_iter") if stops_early else None


def _format_iterations(result: CVResult) -> Cell:
    n_iter = get_early_stopping_iterations(result)
    return format_number(n_iter and round(n_iter, 1), "g")


def _format_degree(result: CVResult) -> Cell:
    """Return a cell with the polynomial degrees of the repeats of `result`, separated by "/"."""
    degrees = {
        str(repeat.metrics["degree"]) for repeat in result.repeats if "degree" in repeat.metrics
    }
    return Cell("/".join(sorted(degrees)) or ABSENT)


def _format_interval(result: CVResult) -> Cell:
    return Cell(
        f"{result.estimate.low:.1f}–{result.estimate.high:.1f}" if result.is_done else ABSENT
    )


def _format_verdict(result: CVResult) -> Cell:
    published = get_published(result)
    return Cell(
        published.verdict or ABSENT,
        style=published.verdict,
        link=make_cause_anchor(published.cause),
    )


def select_details(results: list[CVResult], compare: bool) -> dict[str, CellFormatter]:
    """Return a formatter, by heading, for each detail that accompanies the errors of `results`.

    If `compare`, the details include the paper's errors and the verdicts.
    """
    run, details = results[0].run, dict[str, CellFormatter]()
    if not run.experiment.is_paper:
        details["95% CI"] = _format_interval
    if run.metric != ERROR:
        details["unweighted error"] = lambda r: format_number(r.error if r.is_done else None)
    published = list(map(get_published, results)) if compare else []
    if any(figures.error is not None for figures in published):
        details["paper"] = format_published
        details["difference"] = lambda r: format_number(get_published(r).difference, "+z.2f")
    if any(figures.verdict for figures in published):
        details["verdict"] = _format_verdict
    if any(result.get_metric("degree") for result in results):
        details["degree"] = _format_degree
    if any(get_early_stopping_iterations(result) is not None for result in results):
        details["iterations"] = _format_iterations
    return details


def make_rows(
    labels: Sequence[str],
    by_column: Mapping[Any, CVResult],
    columns: Sequence[object],
    details: Mapping[str, CellFormatter],
    bold: Collection[CVResult] = (),
) -> list[Row]:
    """Return a row of errors headed by `labels`, and below it a row for each of `details`.

    `by_column` maps the keys in `columns` to results. The results in `bold` are set in bold.
    """

    def make_cells(formatter: CellFormatter) -> list[Cell]:
        return [formatter(by_column[key]) if key in by_column else Cell(ABSENT) for key in columns]

    errors = make_cells(lambda result: replace(format_error(result), bold=result in bold))
    indent = [""] * (len(labels) - 1)
    detail_rows = (Row([*indent, k], make_cells(v), is_detail=True) for k, v in details.items())
    return [Row(list(labels), errors), *detail_rows]

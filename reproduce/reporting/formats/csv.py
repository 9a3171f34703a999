"""Results as CSV, in which text stays text when a spreadsheet opens it."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from reproduce.formatting import format_count, format_quoted, format_value
from reproduce.papers.published import get_published
from reproduce.reporting.tables.model import Note, Section, Table, list_results
from reproduce.results.loading import CVResult, group_results
from reproduce.results.names import format_best_params, format_variant
from reproduce.stats.estimates import BALANCED, ERROR

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# A number cannot call a function, and neither can a sign that is followed only by letters and
# signs, such as +ve or -/-. These are not escaped.
_HARMLESS = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?|[+-]([^\W\d]|[ +/-])*")


def _is_formula(value: object) -> bool:
    return isinstance(value, str) and bool(_FORMULA.match(value)) and not _HARMLESS.fullmatch(value)


def render_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """Return `header` and `rows` as CSV.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [f"'{value}" if _is_formula(value) else value for value in row]
        for row in itertools.chain([header], rows)
    )
    return buffer.getvalue()


def render_columns(columns: Mapping[str, Sequence[object]]) -> str:
    """Return `columns`, which maps each heading to its values, as CSV."""
    return render_csv(columns, zip(*columns.values(), strict=True))


def describe_formulas(columns: Mapping[str, Iterable[object]]) -> Iterator[str]:
    """Yield a message about the texts in `columns` that `render_csv` escapes, if there are any."""
    values = itertools.chain(columns, *columns.values())
    if formulas := sorted(filter(_is_formula, {v for v in values if isinstance(v, str)})):
        yield (
            f"Put an apostrophe before {format_count(len(formulas), 'text')} that a spreadsheet "
            f"would run as a formula: {format_quoted(formulas, 3)}."
        )


def _make_row(result: CVResult) -> dict[str, object]:
    run, published = result.run, get_published(result)
    estimate = result.estimates[ERROR] if result.is_done else None
    n_basis, degree, n_iter = map(result.get_metric, ["n_basis", "degree", "n_iter"])
    if n_iter is not None:
        n_iter = int(n_iter) if n_iter.is_integer() else round(n_iter, 1)
    tuning_set = "test" if result.chosen_on_test else "validation" if result.param_grid else None
    row = {
        "dataset": run.dataset,
        "protocol": run.protocol,
        "reducer": f"{result.reducer}-start" if result.is_initialization else result.reducer,
        "dim": result.dim,
        "classifier": result.classifier,
        "error": estimate and estimate.value,
        "published": published.error,
        "difference": published.difference,
        "verdict": published.verdict,
        "status": result.status,
        "interval_low": estimate and estimate.low,
        "interval_high": estimate and estimate.high,
        "deviation": estimate and estimate.std,
        "published_deviation": published.std,
        "n_basis": n_basis and round(n_basis),
        "published_basis": published.n_basis and round(published.n_basis),
        "degree": degree and format_value(degree),
        "chosen": format_best_params(result),
        "chosen_on": tuning_set,
        "seed": " ".join(map(str, result.seeds)),
        "study": result.study,
        "variant": format_variant(result),
        "outdated": " ".join(result.outdated),
        "reason": result.reason,
        "balanced_error": estimate and result.estimates[BALANCED].value,
        "run": run.short_id,
        "changes": " ".join(change.lstrip("-") for change in run.changes),
        "cause": published.cause and published.cause.title,
        "iterations": n_iter,
    }
    return {k: round(value, 4) if isinstance(value, float) else value for k, value in row.items()}


def _sort_results(results: list[CVResult]) -> list[CVResult]:
    """Return `results` with each run's unreduced results before its reduced ones."""
    tables = group_results(results, lambda result: (result.study, result.run)).values()
    return [result for table in tables for result in sorted(table, key=lambda r: r.is_reduced)]


def make_result_rows(results: list[CVResult]) -> list[dict[str, object]]:
    """Return a row for each of `results`, as a mapping from CSV column names to values."""
    return list(map(_make_row, _sort_results(results)))


def render_repeats(results: list[CVResult]) -> str:
    """Return CSV with a row for each repeat of `results`, including its durations.

    `render_sections` omits the durations, so that its output is reproducible.
    """
    rows = []
    for result in _sort_results(results):
        indices = product(result.seeds, range(len(result.repeats) // len(result.seeds)))
        for (seed, index), single in zip(indices, result.split_repeats(), strict=True):
            seconds = {
                "fit_seconds": single.fit_seconds or None,
                "predict_seconds": single.get_metric("predict_seconds"),
            }
            rows.append(
                _make_row(single)
                | {"seed": seed, "repeat": index}
                | {k: v and round(v, 4) for k, v in seconds.items()}
            )
    return _render_rows(rows)


def _render_rows(rows: list[dict[str, object]]) -> str:
    return render_csv(rows[0], (row.values() for row in rows)) if rows else ""


def render_sections(sections: list[Section]) -> str:
    """Return CSV with a row for each result in `sections`."""
    return _render_rows(make_result_rows(list_results(sections)))


def render_table(table: Table, notes: list[Note]) -> str:
    """Return CSV with a row for each result in `table`. CSV has no place for `notes`.

    A table without results, such as a paper's table of data set sizes, is written cell by cell.
    """
    if table.results:
        return _render_rows(make_result_rows(table.results))
    rows = ([*row.labels, *(cell.text for cell in row.cells)] for row in table.rows)
    return render_csv(table.header, rows)

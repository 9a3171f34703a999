"""The table of a study: a row for each configuration, and a column for each varied value."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from reproduce.formatting import format_value
from reproduce.model_selection.task import Params
from reproduce.papers.published import get_published
from reproduce.reporting.tables.cells import (
    format_number,
    format_published,
    get_early_stopping_iterations,
    make_rows,
)
from reproduce.reporting.tables.model import Cell, Note, Section, Table, make_slug
from reproduce.reporting.tables.notes import describe_repeats, iter_search_notes, iter_status_notes
from reproduce.results.loading import CVResult, compute_error_range, group_results, rank_variant
from reproduce.results.names import format_param, format_run_names
from reproduce.stats.estimates import METRIC_TITLES


def _get_final_trace(measure: str, result: CVResult) -> float | None:
    """Return the last value of `measure` on the test set in `result`, or None."""
    return next(reversed(result.get_trace("test", measure)), None)


def _get_duration(metric: str, result: CVResult) -> float | None:
    """Return the duration `metric` of `result`, or None unless its task ran without any other."""
    return result.get_metric(metric) if result.timed else None


_MEASURES: dict[str, Callable[[CVResult], float | None]] = {
    "iterations": get_early_stopping_iterations,
    "seconds to fit": lambda result: (
        result.fit_seconds if result.timed and result.is_done else None
    ),
    "seconds per gradient": partial(_get_duration, "gradient_seconds"),
    "seconds to predict": partial(_get_duration, "predict_seconds"),
    "scatter, test set": partial(_get_final_trace, "scatter"),
    "irregularity, test set": partial(_get_final_trace, "irregularity"),
}


def _format_measure(name: str, result: CVResult) -> Cell:
    return format_number(_MEASURES[name](result), ".3g")


def _get_study_params(result: CVResult) -> Params:
    """Return the parameter values, varied or fixed, that the study's blocks give `result`."""
    study = result.run.experiment.studies.get(str(result.study))
    settings = [block.settings for block in study.blocks] if study else []
    names = (
        f"{method}.{k}" for layer in settings for method, params in layer.items() for k in params
    )
    return {
        name: values[0] for name in names if len(values := result.get_param_values(name)) == 1
    } | result.variant


def _find_differing_params(results: list[CVResult]) -> set[str]:
    """Return the parameters that `results` vary, or that differ among one reducer's results."""
    names = {name for result in results for name in result.variant}
    for group in group_results(results, lambda result: result.reducer).values():
        params = [_get_study_params(result) for result in group if result.is_done]
        names |= {
            k for values in params for k, v in values.items() if any(p.get(k) != v for p in params)
        }
    return names


def _make_table(results: list[CVResult], compare: bool) -> Table:
    """Return the table of one study's `results`, with the paper's errors if `compare`.

    The columns are the values of one varied parameter. A row's label has the other parameters that
    differ.
    """
    run, study, differing = results[0].run, str(results[0].study), _find_differing_params(results)
    last_varied = Counter(name for result in results for name in list(result.variant)[-1:])
    across = max(last_varied, key=last_varied.__getitem__, default="")

    def get_column(result: CVResult) -> str:
        return format_value(result.variant[across]) if across in result.variant else "Error"

    def get_labels(result: CVResult) -> tuple[str, ...]:
        params = _get_study_params(result).items()
        text = ", ".join(format_param(k, v) for k, v in params if k in differing - {across})
        return (
            result.run.title,
            result.reducer_title,
            str(result.dim),
            result.classifier_title,
            text,
        )

    by_value = sorted(
        results, key=lambda r: [rank for rank in rank_variant(r) if rank[0] == across]
    )
    columns = list(group_results(by_value, get_column))
    caption = f"Test {METRIC_TITLES[run.metric]} (%){across and ' by '}{across}"
    label_header = ["Data", "Reducer", "Dimension", "Classifier"] + ["With"] * bool(
        differing - {across}
    )
    margins: dict[str, Callable[[list[CVResult]], Cell]] = {}
    if len(columns) > 1:
        margins["Range"] = lambda series: format_number(compute_error_range(series))
    if compare and any(get_published(result).error is not None for result in results):
        margins["Paper"] = lambda series: format_published(series[0])

    rows = []
    for labels, series in group_results(results, get_labels).items():
        measures = {
            name: partial(_format_measure, name)
            for name, measure in _MEASURES.items()
            if any(measure(result) is not None for result in series)
        }
        by_column = {get_column(result): result for result in series}
        errors, *details = make_rows(labels[: len(label_header)], by_column, columns, measures)
        rows.append(
            replace(errors, cells=errors.cells + [cell(series) for cell in margins.values()])
        )
        rows += [replace(row, cells=row.cells + [Cell()] * len(margins)) for row in details]
    name = f"study-{make_slug(study)}" + (
        f"-{make_slug(run.protocol)}" if run.experiment_text else ""
    )
    return Table(name, caption, label_header, [*columns, *margins], rows, results)


def _split_by_run(results: list[CVResult]) -> list[list[CVResult]]:
    """Return `results` as one group or, if several runs share a data set, as one group per run."""
    by_run = group_results(results, lambda result: result.run)
    if len(by_run) > len({run.dataset for run in by_run}):
        return list(by_run.values())
    return [results] if results else []


def make_study_sections(results: list[CVResult], compare: bool) -> list[Section]:
    """Return a section for each study in `results`, with the paper's errors if `compare`.

    The sections are in the order of the experiment files.
    """
    sections = []
    for group in group_results(results, lambda result: result.run.experiment_name).values():
        by_study, studies = group_results(group, lambda r: r.study), group[0].run.experiment.studies
        for name in dict.fromkeys([*studies, *filter(None, by_study)]):
            for shown in _split_by_run(by_study.get(name, [])):
                table = _make_table(shown, compare)
                section = Section(
                    name=f"about-{table.name}",
                    title=studies[name].title if name in studies else name,
                    source=f"Study {name}, on {format_run_names(shown)}.",
                    tables=[table],
                    notes=[
                        *map(Note, describe_repeats(shown)),
                        *iter_search_notes(shown),
                        *iter_status_notes(shown),
                    ],
                )
                sections.append(section)
    return sections

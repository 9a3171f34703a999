"""Building the tables of runs, in the layout that their experiment specifies."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from reproduce.config.schema import PaperTable
from reproduce.formatting import capitalize_first, format_count
from reproduce.methods.registry import MAX_FEATURES
from reproduce.papers.published import get_published
from reproduce.reporting.tables.cells import format_error, format_number, make_rows, select_details
from reproduce.reporting.tables.model import (
    Cell,
    Row,
    Section,
    Table,
    list_results,
    make_run_slug,
    make_slug,
)
from reproduce.reporting.tables.notes import (
    iter_cause_notes,
    iter_run_notes,
    iter_search_notes,
    iter_status_notes,
)
from reproduce.results.loading import CVResult, filter_study, find_tied_with_best, group_results
from reproduce.results.names import (
    describe_run,
    format_param,
    format_pipeline,
    format_run_names,
    format_run_title,
    format_series,
)
from reproduce.stats.estimates import METRIC_TITLES
from reproduce.storage.records import Run


def _make_baseline_cell(results: list[CVResult]) -> Cell | None:
    """Return a cell with the majority-class error of `results`, or None for a paper's run."""
    done = [result for result in results if result.is_done and not result.run.experiment.is_paper]
    return format_number(done[0].estimate.baseline) if done else None


def _make_caption(run: Run, subject: str = "") -> str:
    return f"{run.title}{subject and ', '}{subject}: test {METRIC_TITLES[run.metric]} (%)"


def _make_grid_table(results: list[CVResult], compare: bool, is_signature: bool = False) -> Table:
    """Return one classifier's `results`, with a row per reducer and a column per dimension.

    If `is_signature`, there is a column for each signature size instead. If `compare`, the paper's
    errors are included.
    """

    def get_column(result: CVResult) -> int:
        return (is_signature and result.max_features) or result.dim

    first, keys = results[0], sorted(set(map(get_column, results)))
    n_labels = 2 if any(result.run != first.run for result in results) else 1
    columns = group_results(results, lambda result: (result.run, get_column(result))).values()
    bold = [result for column in columns for result in find_tied_with_best(column)]
    first_apart = next((result for result in results if result.apart), None)
    format_label = _format_signature_series if is_signature else format_series
    by_labels = group_results(results, lambda r: (format_label(r), r.run.short_id)[:n_labels])
    rows: list[Row] = []
    for labels, series in by_labels.items():
        by_key = {get_column(result): result for result in series}
        errors, *details = make_rows(labels, by_key, keys, select_details(series, compare), bold)
        rows += [replace(errors, has_rule=bool(rows) and series[0] is first_apart), *details]
    if n_labels == 1 and not is_signature and (baseline := _make_baseline_cell(results)):
        rows.append(Row(["majority class"], [baseline] * len(keys), has_rule=True))
    name = f"{make_run_slug(first.run)}-{make_slug(first.classifier)}"
    done = [result for result in results if result.is_done] or results
    subject, header = " and ".join(dict.fromkeys(r.classifier_title for r in done)), "Dimension"
    if is_signature:
        name += "-signatures"
        subject = f"feature signatures with {subject}"
        header = "Features"
    caption = _make_caption(first.run, subject)
    return Table(name, caption, [header, "Run"][:n_labels], list(map(str, keys)), rows, results)


def _is_signature(result: CVResult) -> bool:
    return MAX_FEATURES in result.variant and result.max_features is not None


def _format_signature_series(result: CVResult) -> str:
    params = [format_param(k, v) for k, v in result.variant.items() if k != MAX_FEATURES]
    return ", ".join([result.reducer_title, format_count(result.dim, "dimension"), *params])


def _make_list_table(results: list[CVResult], compare: bool) -> Table:
    """Return a table with a row for each of `results`, and the paper's errors if `compare`."""
    run = results[0].run
    n_labels = 2 if any(result.run != run for result in results) else 1
    columns = {METRIC_TITLES[run.metric]: format_error} | select_details(results, compare)
    subject = "" if run.experiment.layout == "list" else "unreduced"
    if not subject:
        columns["basis functions"] = lambda r: format_number(r.get_metric("n_basis"), ",.0f")
    if any(get_published(result).n_basis for result in results):
        columns["paper's basis functions"] = lambda r: format_number(
            get_published(r).n_basis, ",.0f"
        )
    rows = [
        Row([format_pipeline(r), r.run.short_id][:n_labels], [cell(r) for cell in columns.values()])
        for r in results
    ]
    if n_labels == 1 and (baseline := _make_baseline_cell(results)):
        rows.append(Row(["majority class"], [baseline, *[Cell()] * (len(columns) - 1)]))
    name = make_run_slug(run) + (subject and f"-{subject}")
    header = list(map(capitalize_first, columns))
    return Table(
        name, _make_caption(run, subject), ["Method", "Run"][:n_labels], header, rows, results
    )


def _find_paper_tables(run: Run) -> list[PaperTable]:
    """Return the paper's tables that show `run`. A changed run is in none of them."""
    tables = () if run.changes else run.experiment.tables
    return [table for table in tables if run.dataset in table.datasets]


def _label_as_published(table: Table, paper_table: PaperTable, run: Run) -> Table:
    """Return `table` with the number and the caption of `paper_table`, from the paper of `run`."""
    name = f"{make_slug(run.experiment_name)}-{make_slug(paper_table.label)}"
    number = paper_table.label if paper_table.label.isdecimal() else None
    return replace(table, name=name, caption=paper_table.caption, number=number)


def _iter_tables(
    results: list[CVResult], compare: bool, paper_tables: list[PaperTable]
) -> Iterator[Table]:
    run = results[0].run

    def label_table(table: Table, classifier: str | None) -> Table:
        matches = [t for t in paper_tables if t.shows == "errors" and t.classifier == classifier]
        return _label_as_published(table, matches[0], run) if matches else table

    if run.experiment.layout == "list":
        yield label_table(_make_list_table(results, compare), None)
        return
    reduced = [result for result in results if result.is_reduced]
    grids = group_results(reduced, lambda result: (result.classifier, _is_signature(result)))
    for (classifier, is_signature), group in grids.items():
        yield label_table(_make_grid_table(group, compare, is_signature), classifier)
    unreduced = [result for result in results if not result.is_reduced]
    if unreduced and not any(table.shows == "baselines" for table in paper_tables):
        yield _make_list_table(unreduced, compare)


def _make_size_table(results: list[CVResult]) -> Table:
    rows = []
    for run in group_results(results, lambda result: result.run):
        sizes = run.n_features, run.n_classes, run.n_train, run.n_test
        rows.append(Row([run.title], [format_number(size, ",") for size in sizes]))
    return Table(
        "", "", ["Data"], ["Features", "Classes", "Training samples", "Test samples"], rows
    )


def _make_unreduced_table(results: list[CVResult], compare: bool) -> Table:
    results = [result for result in results if not result.is_reduced]
    titles, rows = list(dict.fromkeys(result.classifier_title for result in results)), []
    for run, group in group_results(results, lambda result: result.run).items():
        by_title = {result.classifier_title: result for result in group}
        rows += make_rows([run.title], by_title, titles, select_details(group, compare))
    return Table("", "", ["Data"], titles, rows, results)


def _make_overview_section(results: list[CVResult], compare: bool) -> Section:
    """Return a section of the paper's tables that span several data sets, from `results`."""
    run, tables = results[0].run, []
    for spec in (spec for spec in run.experiment.tables if spec.shows != "errors"):
        covered = [result for result in results if result.dataset in spec.datasets]
        is_sizes = spec.shows == "sizes"
        table = _make_size_table(covered) if is_sizes else _make_unreduced_table(covered, compare)
        tables += [_label_as_published(table, spec, run)] if table.rows else []
    shown = list_results(tables)
    notes = [*iter_search_notes(shown), *iter_status_notes(shown)]
    return Section(
        name=f"overview-{make_slug(run.experiment_name)}",
        title=run.experiment.title,
        source=f"From {format_run_names(results)}.",
        tables=tables,
        notes=[*notes, *iter_cause_notes(shown)] if compare else notes,
    )


def make_run_sections(results: list[CVResult], compare: bool) -> list[Section]:
    """Return a section for each run in `results`, with the paper's errors if `compare`.

    A paper's runs follow a section of its tables that span several data sets.
    """
    sections, by_run = [], group_results(filter_study(results, None), lambda result: result.run)
    # A paper's numbers and captions go to one run of each data set: the first that is unchanged.
    numbered = {
        (r.experiment_name, r.dataset): r for r in reversed(by_run) if _find_paper_tables(r)
    }
    for name in dict.fromkeys(run.experiment_name for run in by_run):
        runs = [run for run in by_run if run.experiment_name == name]
        if overview := [
            result for run in runs if run in numbered.values() for result in by_run[run]
        ]:
            sections.append(_make_overview_section(overview, compare))
        for run in runs:
            paper_tables = _find_paper_tables(run) if run in numbered.values() else []
            if tables := list(_iter_tables(by_run[run], compare, paper_tables)):
                section = Section(
                    name=f"run-{run.short_id}",
                    title=format_run_title(run),
                    source=describe_run(run),
                    tables=tables,
                    notes=list(iter_run_notes(list_results(tables), compare)),
                )
                sections.append(section)
    return sections


def make_merged_sections(results: list[CVResult], compare: bool) -> list[Section]:
    """Return a section for each data set in `results`, with a row for each run and reducer.

    If `compare`, the paper's errors are included.
    """
    sections, results = [], filter_study(results, None)
    for group in group_results(results, lambda r: (r.dataset, r.run.metric)).values():
        by_run = group_results(group, lambda result: result.run)
        by_reducer = group_results(group, lambda result: (bool(result.apart), result.reducer))
        ordered = sorted(chain(*by_reducer.values()), key=lambda result: bool(result.apart))
        notes = (note for table in by_run.values() for note in iter_run_notes(table, compare))
        section = Section(
            name=f"run-{group[0].run.short_id}",
            title="; ".join(f"{run.short_id}: {format_run_title(run)}" for run in by_run),
            source=" ".join(map(describe_run, by_run)),
            tables=list(_iter_tables(ordered, compare, [])),
            notes=list(dict.fromkeys(notes)),
        )
        sections.append(section)
    return sections

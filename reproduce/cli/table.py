"""The command that prints stored results as tables."""

from importlib import import_module

import click

from reproduce.cli import options
from reproduce.config.loading import list_builtin_papers
from reproduce.errors import ReproduceError, UsageError
from reproduce.papers.published import get_published, select_latest, select_reference
from reproduce.reporting.tables.layout import make_merged_sections, make_run_sections
from reproduce.reporting.tables.model import Note, Section, Table, list_results
from reproduce.reporting.tables.study import make_study_sections
from reproduce.results.loading import CVResult, filter_study, load_results
from reproduce.results.names import format_run_name
from reproduce.storage.records import RunQuery
from reproduce.storage.store import Store


@click.command()
@click.option(
    "--compare",
    is_flag=True,
    help="Add the paper's error, the difference from it, and the verdict.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["markdown", "csv", "latex"], case_sensitive=False),
    default="markdown",
    show_default=True,
    help="Output format of the tables.",
)
@click.option(
    "--study",
    metavar="NAME",
    help="Show this study, or all for every study, instead of the main tables.",
)
@click.option(
    "--table",
    "name",
    metavar="NAME",
    help="Show only the table with this number or name, such as 4 or my-holdout-svm.",
)
@click.option(
    "--summary",
    is_flag=True,
    help="Show one table across data sets, with mean ranks and significance tests.",
)
@click.option(
    "--per-seed",
    is_flag=True,
    help="Write a row for each seed, with its durations. This requires --format csv.",
)
@options.add_query_options
def table(
    store: Store,
    query: RunQuery,
    compare: bool,
    output_format: str,
    study: str | None,
    name: str | None,
    summary: bool,
    per_seed: bool,
) -> None:
    """Print each data set's latest run as tables, or the runs that you name side by side.

    \b
    Examples:
      reproduce table --dataset letter --compare
      reproduce table --table 4 --format latex > table4.tex
      reproduce table --run 3f9a21c0 --run 77b0e4d2
      reproduce table --study degrees --format csv
      reproduce table --summary --format latex > summary.tex
    """
    if per_seed and output_format != "csv":
        raise UsageError("--per-seed requires --format csv.")
    if summary and (study or name or per_seed or compare):
        raise UsageError(
            "--summary cannot be combined with --study, --table, --per-seed or --compare."
        )
    writer = import_module(f"reproduce.reporting.formats.{output_format}")
    if study and not query.id_prefixes:
        matches = list(filter(query.matches_run, store.load_runs()))
    else:
        matches = store.select_runs(query)
    stored = load_results(store, *matches)
    results = stored if query.id_prefixes else select_latest(stored)
    if summary:
        section = _make_rank_section(results)
        click.echo(writer.render_table(section.tables[0], section.notes), nl=False)
        click.echo(section.source, err=True)
        return
    if study:
        sections = _select_study_sections(results, study.lower(), compare)
    elif len(query.id_prefixes) > 1:
        sections = make_merged_sections(results, compare)
    else:
        sections = make_run_sections(results, compare)
        # A paper's table comes from the unchanged run, even if a changed run is more recent.
        if name:
            reference = select_reference(r for r in stored if r.run.experiment.tables)
            published = make_run_sections(reference, compare)
            sections = published if _find_tables(published, name) else sections
    if not sections:
        hint = f", or give --study {results[0].study}" if results else ""
        raise ReproduceError(f"no table is stored. Use `reproduce run --dataset NAME`{hint}.")
    single = _select_table(sections, name) if name else None
    printed = single[0].results if single else list_results(sections)
    if per_seed and printed:
        text = writer.render_repeats(printed)
    else:
        text = writer.render_table(*single) if single else writer.render_sections(sections)
    click.echo(text, nl=False)
    if (
        output_format == "markdown"
        and not compare
        and any(get_published(r).verdict for r in printed)
    ):
        click.echo("Add --compare to see the paper's errors beside these.", err=True)
    shown = {result.run for result in list_results(sections)}
    for run in [] if study else matches:
        if run not in shown and any(run.dataset == other.dataset for other in shown):
            title = " ".join([format_run_name(run), *run.changes])
            title += "" if run.finished else ", unfinished"
            click.echo(
                f"Also stored: {run.dataset} ({title}); see it with --run {run.short_id}.", err=True
            )


def _make_rank_section(results: list[CVResult]) -> Section:
    """Return the section that ranks the pipelines in `results` across data sets."""
    from reproduce.reporting.tables.ranks import make_rank_section
    from reproduce.results.ranking import rank_pipelines

    runs = {result.run for result in filter_study(results, None)}
    if len({run.dataset for run in runs}) < len(runs):
        raise UsageError("--summary takes one run of each data set.")
    if not (ranking := rank_pipelines(results)):
        raise ReproduceError(
            "--summary needs at least two data sets that have two reducers in common, with one "
            "classifier and at one dimension. Run them, or choose data sets with --dataset."
        )
    return make_rank_section(ranking)


def _select_study_sections(results: list[CVResult], study: str, compare: bool) -> list[Section]:
    """Return the sections of `study` in `results`, with the paper's errors if `compare`."""
    if matches := [r for r in results if r.study and study in (r.study.lower(), "all")]:
        return make_study_sections(matches, compare)
    known = [name for paper in list_builtin_papers() for name in paper.experiment.studies]
    if study in [*known, "all"]:
        raise ReproduceError(f"no such results. Use `reproduce run --study {study}` first.")
    choices = ", ".join(dict.fromkeys([*known, *(r.study for r in results if r.study)]))
    raise UsageError(f"unknown study {study!r}. Choose from {choices}, or all.")


def _find_tables(sections: list[Section], name: str) -> list[tuple[Table, Section]]:
    """Return each table in `sections` whose name or number is `name`, with its section."""
    return [
        (t, section) for section in sections for t in section.tables if name in (t.name, t.number)
    ]


def _select_table(sections: list[Section], name: str) -> tuple[Table, list[Note]]:
    """Return the one table in `sections` called `name`, and the notes that explain its marks."""
    matches = _find_tables(sections, name)
    if len(matches) != 1:
        stored = [table for section in sections for table in section.tables]
        names = ", ".join(table.name for table in [table for table, _ in matches] or stored)
        raise UsageError(
            f"--table {name} matches {len(matches)} stored tables. Choose from {names}."
        )
    [(table, section)] = matches
    return table, [note for note in section.notes if note.mark and note.mark in table.marks]

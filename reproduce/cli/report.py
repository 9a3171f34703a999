"""The commands that write a run's results as files: the HTML page, and the exports."""

import shlex
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import click
from msgspec import json
from msgspec.structs import asdict

from reproduce.cli import options
from reproduce.errors import UsageError
from reproduce.experiment.request import Request
from reproduce.files import (
    validate_suffix,
    write_unless_edited,
)
from reproduce.formatting import format_quoted
from reproduce.options import FileOptions
from reproduce.reporting.formats.csv import describe_formulas, render_columns
from reproduce.results.loading import load_results
from reproduce.storage.input_files import validate_output_path
from reproduce.storage.records import RunQuery
from reproduce.storage.store import Store


@click.command()
@click.option(
    "--output",
    type=options.OUTPUT_FILE,
    default="report.html",
    show_default=True,
    help="File to write the page to.",
)
@click.option(
    "--figures",
    type=options.DIRECTORY,
    metavar="DIR",
    help="Also write each figure as a file in this directory.",
)
@click.option(
    "--figure-format",
    type=click.Choice(["png", "svg", "pdf"], case_sensitive=False),
    help="File format for --figures. Default: png, at 300 dots an inch.",
)
@click.option(
    "--color-by",
    metavar="COLUMN",
    help="Colour the score plots by this column instead of the class.",
)
@options.add_struct_options(FileOptions)
@options.add_query_options
def report(
    store: Store,
    query: RunQuery,
    output: Path,
    figures: Path | None,
    figure_format: str | None,
    color_by: str | None,
    **layout: Any,
) -> None:
    """Write the stored results as one self-contained HTML page.

    If --color-by names a feature, the training file is read again. The options from --encoding to
    --missing then describe that file, as in `reproduce run`.

    \b
    Examples:
      reproduce report
      reproduce report --dataset wines --output wines.html --figures figures --figure-format pdf
    """
    runs = store.select_runs(query)
    validate_output_path(output, store)
    hint = " For figures as files, give --figures DIR and --figure-format."
    validate_suffix(output, "an HTML page", [".html", ".htm", ".xhtml"], hint)
    if figure_format and not figures:
        raise UsageError("--figure-format requires --figures DIR.")
    from reproduce.reporting.figures.rendering import render_figures
    from reproduce.reporting.html.page import build_page, render_page

    filters = asdict(query)
    arguments = [f"--run={prefix}" for prefix in filters.pop("id_prefixes")]
    arguments += [f"--{name}={value}" for name, value in filters.items() if value is not None]
    arguments += [] if color_by is None else [f"--color-by={color_by}"]
    request = Request(**layout)
    arguments += shlex.split(request.format_command().removeprefix("reproduce run"))
    command = shlex.join(["reproduce", "report", *arguments])
    page = build_page(store, load_results(store, *runs), query, command, color_by, request)
    files = {output: render_page(page)}
    if figures:
        rendered = render_figures(chain(*page.figures.values()), figure_format or "png")
        files |= {figures / name: file for name, file in rendered.items()}
    for path, file in files.items():
        validate_output_path(path, store)
        options.write_output(path, file.content)
        click.echo(f"Wrote {path}.", err=True)
    if columns := sorted({name for part in page.summaries for name in part.embedded_columns}):
        click.echo(
            f"The page holds each sample's class and its value in {format_quoted(columns)}. "
            "To keep a confidential column out of it, give that column to --drop in "
            "`reproduce run`, and not to --color-by.",
            err=True,
        )
    _warn_of_missing_glyphs(file.missing_glyphs for file in files.values())


def _warn_of_missing_glyphs(glyph_sets: Iterable[set[str]]) -> None:
    if missing := sorted(set(chain(*glyph_sets))):
        click.echo(
            f"No installed font has {format_quoted(missing)}, so the figures show boxes in their "
            "place. Install one that does, such as Noto Sans CJK, and repeat the command.",
            err=True,
        )


@click.command()
@click.argument("directory", type=options.DIRECTORY)
@click.option("--force", is_flag=True, help="Overwrite files that are edited or more complete.")
@options.add_query_options
def export(store: Store, query: RunQuery, directory: Path, force: bool) -> None:
    """Write a run's summary, with its metrics, samples, features, methods and figures.

    DIRECTORY gets summary.json, metrics.csv, rows.csv, columns.csv and methods.md, and each figure
    as figures/NAME.svg and figures/NAME.pdf.

    \b
    Example:
      reproduce export --dataset wines for-the-paper
    """
    from reproduce.reporting.figures.rendering import render_figures
    from reproduce.reporting.figures.summary import make_summary_figures
    from reproduce.reporting.methods_text import render_methods
    from reproduce.tabular.exports import make_class_table, make_feature_table, make_row_table
    from reproduce.tabular.summary import load_summary

    summary = load_summary(store, store.select_dataset_runs(query)[0])
    tables = {
        "metrics.csv": make_class_table(summary),
        "rows.csv": make_row_table(summary),
        "columns.csv": make_feature_table(summary),
    }
    texts = {"summary.json": f"{json.format(json.encode(summary.to_dict())).decode()}\n"}
    texts |= {name: render_columns(columns) for name, columns in tables.items()}
    texts["methods.md"] = render_methods(summary)
    columns_path = directory / "columns.csv"
    if (
        not (summary.analysis or force)
        and columns_path.is_file()
        and columns_path.read_bytes() != texts["columns.csv"].encode()
    ):
        raise UsageError(
            f"this run has no importances or statistical tests, and would replace the export in "
            f"{directory}. Repeat `{summary.recommended.full_command}` first, or give --force."
        )
    figures = render_figures(make_summary_figures(summary).to_list(), "svg", "pdf")
    contents = {name: text.encode() for name, text in texts.items()}
    contents |= {f"figures/{name}": file.content for name, file in figures.items()}
    for name in contents:
        validate_output_path(directory / name, store)
    remaining = write_unless_edited(directory, contents, "figures/[!.]*", force=force)
    messages = [f"Wrote {', '.join(texts)}, figures/*.svg and figures/*.pdf in {directory}."]
    if remaining:
        messages.append(
            f"Warning: these files are not from this export, and may show another run: "
            f"{format_quoted(remaining)}."
        )
    messages += dict.fromkeys(m for columns in tables.values() for m in describe_formulas(columns))
    messages += [f"Warning: {warning.message}" for warning in summary.warnings]
    if not summary.analysis:
        messages.append("This run has no importances or univariate tests. Run it again for those.")
    if summary.run.test_scheme == "one fold":
        messages.append(
            "The table is large, so one fold was tested. The other rows have no values."
        )
    click.echo("\n".join(messages), err=True)
    _warn_of_missing_glyphs(file.missing_glyphs for file in figures.values())

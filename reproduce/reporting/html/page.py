"""The stored results as one self-contained HTML page."""

import re
from base64 import b64encode
from dataclasses import dataclass
from typing import NamedTuple

import jinja2

from reproduce.config.schema import Cause
from reproduce.errors import UsageError
from reproduce.methods.registry import METHODS
from reproduce.options import TableOptions
from reproduce.papers.assessment import Assessment, Finding, assess_papers
from reproduce.papers.published import get_published, select_latest, sort_as_published
from reproduce.reporting.claims_text import format_difference
from reproduce.reporting.figures.figure import (
    Figure,
    Panel,
)
from reproduce.reporting.figures.ranks import make_rank_figure
from reproduce.reporting.figures.rendering import RenderedFile, render_panels
from reproduce.reporting.figures.runs import (
    make_paper_figures,
    make_run_figures,
)
from reproduce.reporting.figures.summary import SummaryFigures, make_summary_figures
from reproduce.reporting.html.samples import (
    describe_labelled_samples,
    describe_test_samples,
    encode_positions,
)
from reproduce.reporting.html.split_tables import has_long_word, split_for_desktop, split_for_phone
from reproduce.reporting.provenance import Origin, list_origins
from reproduce.reporting.summary_text import format_command, format_predict_command, iter_statements
from reproduce.reporting.tables.layout import make_run_sections
from reproduce.reporting.tables.model import Section, make_cause_anchor, make_slug
from reproduce.reporting.tables.notes import list_outdated_notes
from reproduce.reporting.tables.ranks import make_rank_section
from reproduce.reporting.tables.study import make_study_sections
from reproduce.reporting.tables.summary import make_summary_section
from reproduce.results.loading import CVResult, filter_study, group_results
from reproduce.results.names import format_run_name, format_run_title
from reproduce.results.ranking import rank_pipelines
from reproduce.storage.records import RunQuery
from reproduce.storage.store import Store
from reproduce.tabular.scores import (
    SampleColumn,
    list_column_names,
    load_sample_column,
    load_sample_names,
)
from reproduce.tabular.summary import Summary, summarize_results

_PAGE_DPI = 170
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")
Links = list[tuple[str, str]]  # Each link is an anchor and its text.


class SummaryPart(NamedTuple):
    summary: Summary
    section: Section
    figures: SummaryFigures
    column: SampleColumn | None  # This colours the score plots.
    embedded_columns: list[str]  # The tooltips show these columns, besides the label.


@dataclass(frozen=True, kw_only=True)
class Page:
    summaries: list[SummaryPart]
    papers: list[Assessment]
    runs: list[Section]
    rankings: list[Section]
    studies: list[Section]
    figures: dict[str, list[Figure]]  # The keys are the names of the sections.
    glossary: dict[str, str]
    origins: list[Origin]
    command: str  # This command line writes the page.
    store: Store

    @property
    def missing_commands(self) -> list[str]:
        """The commands that compute missing results for the claims, tables and causes."""
        commands = [command for paper in self.papers for command in paper.commands]
        for paper in self.papers:
            option = f" --experiment {paper.file.path}" if paper.file.path else ""
            for cause in filter(None, paper.differing):
                if cause.study and not self.find_evidence(paper, cause):
                    commands.append(f"reproduce run --study {cause.study}{option}")
        return list(dict.fromkeys(commands))

    def find_links(self, results: list[CVResult]) -> Links:
        """Return links to the figures and tables that show any of `results`."""
        studies = {r.study for r in results if r.study and not r.run.experiment_text}
        links = [
            (f"figure-{f.name}", "the figure") for f in self.figures["papers"] if f.name in studies
        ]
        for section in [*self.runs, *self.studies]:
            for table in section.tables:
                if not set(table.results).isdisjoint(results):
                    text = f"study “{section.title}”" if section in self.studies else table.caption
                    links.append((table.name, f"Table {table.number}" if table.number else text))
        return links

    def find_evidence(self, paper: Assessment, cause: Cause) -> Links:
        """Return links to the tables and figures of the study in `paper` that supports `cause`."""
        return self.find_links(filter_study(paper.results, cause.study)) if cause.study else []

    def get_anchor(self, finding: Finding) -> str:
        """Return the anchor of the list of the comparisons in `finding`."""
        return f"claim-{1 + [f for paper in self.papers for f in paper.findings].index(finding)}"


def _make_summary_part(summary: Summary, column: SampleColumn | None) -> SummaryPart:
    """Return the tables and figures of `summary`, with score plots coloured by `column`."""
    figures = make_summary_figures(summary, column)
    names = load_sample_names(summary, summary.recommended.arrays.test_indices)
    embedded = [names, column] if figures.scores else [names] if figures.outliers else []
    columns = [source.name for source in embedded if source]
    return SummaryPart(summary, make_summary_section(summary), figures, column, columns)


def _make_summary_parts(
    summaries: list[Summary], color_by: str | None, options: TableOptions
) -> list[SummaryPart]:
    """Return a part for each summary. Raises UsageError if no table has the column `color_by`."""
    columns = {}
    if color_by is not None:
        if not summaries:
            raise UsageError("--color-by is for a run on your own table, and none is selected.")
        colored = [s for s in summaries if color_by in list_column_names(s)] or summaries
        columns = {s.run: load_sample_column(s, color_by, options) for s in colored}
    return [_make_summary_part(summary, columns.get(summary.run)) for summary in summaries]


def build_page(
    store: Store,
    stored: list[CVResult],
    query: RunQuery,
    command: str,
    color_by: str | None,
    options: TableOptions,
) -> Page:
    """Return the page of the `stored` results that `query` selected from `store`.

    It shows the runs behind the verdicts, and each data set's latest run under each protocol.
    `command` is the command line that writes the page. The score plots are coloured by the column
    `color_by`. If that is a feature, `options` describes the layout of the training file.
    """
    papers = list(assess_papers(stored, query))
    assessed = [result for paper in papers for result in paper.results]
    papers = papers if assessed else []
    assessed_studies = {(r.run.experiment_name, r.dataset, r.study) for r in assessed if r.study}
    latest = [
        result
        for group in group_results(stored, lambda result: result.run.protocol).values()
        for result in (group if query.id_prefixes else select_latest(group))
        if (result.run.experiment_name, result.dataset, result.study) not in assessed_studies
    ]
    results = sort_as_published(dict.fromkeys([*assessed, *latest]))
    by_run = group_results(filter_study(results, None), lambda result: result.run)
    tables = (summarize_results(table) for run, table in by_run.items() if run.schema)
    summaries = _make_summary_parts(list(filter(None, tables)), color_by, options)
    summarized = {part.summary.run for part in summaries}
    runs = make_run_sections(results, compare=True)
    by_section = {f"run-{r.short_id}": table for r, table in by_run.items() if r not in summarized}
    figures = {part.section.name: part.figures.to_list() for part in summaries}
    figures |= {
        section.name: make_run_figures(by_section.get(section.name, [])) for section in runs
    }
    rankings = []
    for name, group in group_results(
        filter_study(latest, None), lambda r: r.run.experiment_name
    ).items():
        if ranking := rank_pipelines(select_latest(group)):
            rankings.append(make_rank_section(ranking, f"summary-{make_slug(name)}"))
            figures[rankings[-1].name] = [make_rank_figure(ranking, f"ranks-{make_slug(name)}")]
    figures["papers"] = [figure for paper in papers for figure in make_paper_figures(paper)]
    used = {name for result in results for name in result.revisions}
    used |= {paper.file.experiment.method or "" for paper in papers}
    return Page(
        summaries=summaries,
        papers=papers,
        runs=runs,
        rankings=rankings,
        studies=make_study_sections(results, compare=False),
        figures=figures,
        glossary={
            m.title: m.description for name, m in METHODS.items() if name in used and m.description
        },
        origins=list_origins(results),
        command=command,
        store=store,
    )


def render_page(page: Page) -> RenderedFile:
    """Return `page` as an HTML file, with its figures embedded."""
    missing_glyphs: set[str] = set()

    def render_image(panel: Panel, figure: Figure) -> dict[str, str]:
        image = render_panels([panel], figure.panel_inches, "png", _PAGE_DPI, figure.legend)
        missing_glyphs.update(image.missing_glyphs)
        return {
            "uri": f"data:image/png;base64,{b64encode(image.content).decode()}",
            "positions": encode_positions(image.sample_positions),
        }

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("reproduce.reporting.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    filters = [format_difference, format_predict_command, format_run_name, format_run_title]
    filters += [get_published, iter_statements, list_outdated_notes, make_cause_anchor]
    filters += [has_long_word, render_image, split_for_desktop, split_for_phone]
    filters += [describe_labelled_samples, describe_test_samples, format_command]
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters["split_shell_words"] = _SHELL_WORD.findall
    html = environment.get_template("page.html").render(page=page)
    return RenderedFile(html.encode(), missing_glyphs)

"""Assessments as plain text."""

from collections.abc import Iterator

from reproduce.papers.assessment import Assessment, Finding
from reproduce.papers.published import get_published
from reproduce.papers.verdicts import FAILS, HOLDS, INCONCLUSIVE
from reproduce.reporting.tables.notes import list_outdated_notes
from reproduce.results.loading import CVResult
from reproduce.results.names import format_configuration

_INDENT = " " * (len(INCONCLUSIVE) + 2)
_MARKS = {HOLDS: "yes", INCONCLUSIVE: "?  ", FAILS: "NO "}


def format_difference(result: CVResult) -> str:
    """Return one line with the error of `result` and the paper's error."""
    errors = f"{result.error:.2f} against the paper's {get_published(result).error:.2f}"
    return f"{result.run.title}, {format_configuration(result)}: {errors}"


def _render_finding(finding: Finding, verbose: bool) -> Iterator[str]:
    yield f"{finding.label:<{len(_INDENT)}}{finding.claim.text}"
    yield f"{_INDENT}Criterion: {finding.criterion}"
    for comparison in finding.comparisons:
        if verbose or comparison.verdict != HOLDS:
            yield f"{_INDENT}{_MARKS[comparison.verdict]}  {comparison.text}"
    yield f"{_INDENT}{finding.summary}"
    for command in finding.commands:
        yield f"{_INDENT}Needs `{command}`."
    for note in list_outdated_notes(finding.used):
        yield f"{_INDENT}{note.text} `{note.command}`."
    yield ""


def _render_assessment(paper: Assessment, verbose: bool) -> Iterator[str]:
    yield paper.title
    yield paper.summary
    yield f"Errors in %, from {paper.run_names}." if paper.run_names else "No results are stored."
    yield ""
    for finding in paper.findings:
        yield from _render_finding(finding, verbose)
    for title, counts in paper.verdict_counts.items():
        verdicts = ", ".join(f"{verdict} {count}" for verdict, count in counts.items())
        yield f"Of {sum(counts.values())} {title} results: {verdicts}."
    for cause, results in paper.differing.items():
        yield f"\nCause: {cause.title}." if cause else "\nNo cause is known."
        for result in results:
            yield f"{get_published(result).verdict:<{len(_INDENT)}}{format_difference(result)}"


def render_assessments(papers: list[Assessment], verbose: bool) -> str:
    """Return `papers` as plain text. Comparisons that are met are listed only if `verbose`."""
    return "\n\n".join("\n".join(_render_assessment(paper, verbose)).rstrip() for paper in papers)

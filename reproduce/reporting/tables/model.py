"""Tables, independent of the output format. All text is unescaped, and each format escapes it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from reproduce.config.loading import PAPER
from reproduce.config.schema import Cause
from reproduce.model_selection.task import compute_fingerprint
from reproduce.results.loading import CVResult
from reproduce.storage.records import Run

OPTIMISTIC_MARK, OUTDATED_MARK, UNDEFINED_MARK, ABSENT = "†", "‡", "*", "–"
DEVIATION_MARK, BOLD_MARK = "±", "bold"


@dataclass(frozen=True)
class Cell:
    text: str = ""
    bold: bool = False
    marks: str = ""
    style: str | None = None  # This is a verdict or a status, which HTML shows as a colour.
    link: str | None = None  # This is an anchor on the HTML page.


@dataclass(frozen=True)
class Row:
    labels: list[str]
    cells: list[Cell]
    is_detail: bool = False  # A detail row gives more information on the row above it.
    has_rule: bool = False  # If True, a horizontal rule is drawn above the row.


@dataclass(frozen=True)
class Table:
    name: str  # --table selects the table by this name, which is also its HTML anchor.
    caption: str
    label_header: list[str]
    cell_header: list[str]
    rows: list[Row]
    # The table shows these results.
    results: list[CVResult] = field(default_factory=list, repr=False)
    number: str | None = None  # This is the table's number in the paper.

    @property
    def title(self) -> str:
        return f"Table {self.number}. {self.caption}" if self.number else self.caption

    @property
    def label(self) -> str:
        """The table's name without the run id, so that a LaTeX reference survives a rerun."""
        return (
            self.name.replace(f"-{self.results[0].run.short_id}", "") if self.results else self.name
        )

    @property
    def header(self) -> list[str]:
        return [*self.label_header, *self.cell_header]

    @property
    def marks(self) -> set[str]:
        """Every mark and word in the cells, which determine the notes that the table needs."""
        cells = [cell for row in self.rows for cell in row.cells]
        marks = {mark for cell in cells for mark in [*cell.marks, *cell.text.split()]}
        return marks | {BOLD_MARK for cell in cells if cell.bold}


@dataclass(frozen=True)
class Note:
    text: str
    command: str = ""  # This command, if there is one, completes the sentence in `text`.
    mark: str = ""  # The note explains this mark in the table's cells.
    link: str | None = None  # This is an anchor on the HTML page.


@dataclass(frozen=True, kw_only=True)
class Section:
    """The tables of one run, of one study, or across a paper's data sets."""

    name: str
    title: str
    source: str  # This sentence says which runs the tables come from.
    tables: list[Table]
    notes: list[Note]

    @property
    def results(self) -> list[CVResult]:
        return list(dict.fromkeys(list_results(self.tables)))


def list_results(parts: Iterable[Table | Section]) -> list[CVResult]:
    """Return the results that the tables or sections in `parts` show, in order."""
    return [result for part in parts for result in part.results]


def make_slug(text: str) -> str:
    """Return a form of `text` that is safe in a file name or an anchor, and unique to `text`."""
    slug = re.sub(r"[^a-z0-9_]+", "-", text.lower())[:40].strip("-")
    return slug if slug == text else f"{slug}-{compute_fingerprint(text)[:6]}".lstrip("-")


def make_run_slug(run: Run) -> str:
    """Return a slug of the data set of `run`, and of any protocol, changes or seeds it adds."""
    suffix = run.short_id if run.changes or run.seeds != (0,) else ""
    protocol = "" if run.protocol == PAPER else make_slug(run.protocol.removesuffix(".toml"))
    return "-".join(filter(None, [make_slug(run.dataset), protocol, suffix]))


def make_cause_anchor(cause: Cause | None) -> str | None:
    return f"cause-{make_slug(cause.title)}" if cause else None

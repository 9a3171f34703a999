"""A summary as an HTML fragment, for notebooks."""

from collections.abc import Iterable
from html import escape

from reproduce.reporting.summary_text import iter_statements
from reproduce.reporting.tables.metrics import make_metrics_table
from reproduce.tabular.summary import Summary

_LEFT = ' style="text-align: left"'
_NO_MATH = "tex2jax_ignore mathjax_ignore"  # MathJax would typeset names with dollar signs.


def render_summary_html(summary: Summary) -> str:
    statements = (_render_row([k], [text], _LEFT) for k, text in iter_statements(summary))
    table = make_metrics_table("metrics", summary.metrics, summary.recommended.class_names)
    rows = (_render_row(row.labels, [cell.text for cell in row.cells]) for row in table.rows)
    return (
        f'<div class="{_NO_MATH}"><table>{"".join(statements)}</table>'
        f"<table><caption>{escape(table.caption)}</caption>"
        f"{_render_row(table.header, [])}{''.join(rows)}</table></div>"
    )


def _render_row(headings: Iterable[str], texts: Iterable[str], style: str = "") -> str:
    cells = [f"<th{style}>{escape(text)}</th>" for text in headings]
    cells += [f"<td{style}>{escape(text)}</td>" for text in texts]
    return f"<tr>{''.join(cells)}</tr>"

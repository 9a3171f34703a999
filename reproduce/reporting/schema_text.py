"""A schema as `--dry-run` prints it: how the table is read, and each column's role."""

from tabulate import tabulate

from reproduce.formatting import format_count, format_quoted
from reproduce.io.schema import Column, Layout, Schema

_SEPARATORS = {"\t": "tabs", " ": "spaces"}
_MAX_PLAIN_COLUMNS = 20


def render_schema(schema: Schema) -> str:
    """Return the file layout in `schema` and a line for each column, as text.

    Only the first few of the ordinary numeric columns are listed.
    """
    plain = [c.name for c in schema.columns if c.role == "number" and not c.reason]
    omitted = set(plain[_MAX_PLAIN_COLUMNS:])
    lines = [
        [
            repr(column.name)[1:-1],
            column.role,
            _describe_values(column, schema),
            f"because {column.reason or 'it holds numbers'}",
        ]
        for column in schema.columns
        if column.name not in omitted
    ]
    table = tabulate(lines, ["column", "role", "values", "reason"], disable_numparse=True)
    if omitted:
        count = format_count(len(omitted), "more numeric column")
        table += f"\nand {count}, up to {plain[-1]!r}."
    return f"{_describe_layout(schema.layout)}\n\n{table}"


def _describe_layout(layout: Layout) -> str:
    parts = [f"Format: {layout.format}."]
    if layout.sheet is not None:
        parts.append(f"Sheet: {layout.sheet!r} (--sheet).")
    if layout.separator is not None:
        parts.append(
            f"Separator: {_SEPARATORS.get(layout.separator, repr(layout.separator))} (--separator)."
        )
    if layout.separator is not None or layout.sheet is not None:
        parts.append(f"Header: {f'row {layout.header}' if layout.header else 'none'} (--header).")
        parts.append(f"Decimal mark: {layout.decimal!r} (--decimal).")
    if layout.transposed:
        parts.append("Each column is a sample.")
    return " ".join(parts)


def _describe_values(column: Column, schema: Schema) -> str:
    text = ""
    if column.role == "label":
        text = f"{len(schema.classes):,} classes: {format_quoted(schema.classes, 3)}"
    elif column.categories:
        text = format_quoted(column.categories, 3)
    elif column.low is not None:
        text = f"{column.low:g} to {column.high:g}"
        text += " after --normalize" if schema.normalize and not column.is_covariate else ""
    return f"{text}; {column.missing_fraction:.1%} missing" if column.missing_fraction else text

"""LVQ_PAK files: a line that starts with the dimension, then rows of numbers and a label."""

import re

import pandas as pd

from reproduce.errors import ReproduceError
from reproduce.io.dataset import make_feature_names
from reproduce.io.readers.source import Source
from reproduce.io.schema import Layout
from reproduce.io.table import TableMetadata, make_table

_HEADER_PATTERN = re.compile(r"[0-9]{1,9}(\s+(lvq|data|hexa|rect)\b.*)?", re.IGNORECASE)
_IGNORED_FIELDS = ("weight=", "fixed=")


def is_lvq_pak(lines: list[str]) -> bool:
    if len(lines) < 2 or not _HEADER_PATTERN.fullmatch(lines[0]):
        return False
    return re.match(r"(x|[-+.\deE]+)\s+\S", lines[1]) is not None


def read_lvq_pak(source: Source) -> pd.DataFrame:
    rows, messages = {}, set()
    with source.open_text() as file:
        lines = source.iter_content_lines(file)
        dimension = int(next(lines)[1].split()[0])
        for row, line in lines:
            cells = line.split()
            while len(cells) > dimension and cells[-1].startswith(_IGNORED_FIELDS):
                messages.add(f"Ignored the {cells.pop().partition('=')[0]}= fields.")
            if len(cells) not in (dimension, dimension + 1):
                raise ReproduceError(
                    f"{source.title}, row {row}: {len(cells)} entries, but the first line "
                    f"announces {dimension} numbers and a label. Correct the row or that line."
                )
            rows[row] = [*map(_parse_value, cells[:dimension]), "".join(cells[dimension:])]
    metadata = TableMetadata(
        source.title,
        Layout(format="LVQ_PAK", header=0),
        tuple(sorted(messages)),
        declared_types=dict.fromkeys(range(dimension), "number"),
        label_index=dimension,
    )
    frame = pd.DataFrame(list(rows.values()), index=list(rows))
    return make_table(frame, [*make_feature_names(dimension), "label"], metadata)


def _parse_value(cell: str) -> float | str:
    try:
        return float("nan" if cell == "x" else cell)
    except ValueError:
        return cell

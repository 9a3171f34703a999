"""How the page splits a table that is too wide."""

import pytest

from reproduce.reporting.html.split_tables import split_for_desktop
from reproduce.reporting.tables.model import Cell, Row, Table


@pytest.mark.parametrize("cell_width", [4, 9, 14, 22, 40])
def test_no_desktop_part_has_one_column(cell_width):
    for n_columns in range(2, 25):
        header = [f"c{index}" for index in range(n_columns)]
        row = Row(["a long row label"], [Cell("9" * cell_width)] * n_columns)
        parts = split_for_desktop(Table("name", "Caption", ["Label"], header, [row]))
        assert [heading for part in parts for heading in part.cell_header] == header
        assert min(len(part.cell_header) for part in parts) >= 2
    assert len(parts) > 1

"""The roles of a table's columns: inferred once, stored with the run, and applied to every row."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Self

from msgspec import Struct, field

Role = Literal["number", "category", "label", "group", "left out"]
LabelType = Literal["text", "integer", "float", "boolean"]

# These formats get special treatment. The names of the others are only displayed.
FRAME, PARQUET, SVMLIGHT = "data frame", "Parquet", "svmlight"
DROPPED = "of --drop"  # the `Column.reason` of a column that the user excluded


class TableRows(Struct, frozen=True):
    """Every row of a user's table, in order, with or without a label."""

    columns: dict[str, list[str]]  # the columns that are not features, as text
    sample_positions: list[int]  # the index among these rows of each sample
    # Each row's number in a spreadsheet. A data frame's or transposed table's rows count from 1.
    numbers: list[int] | None = None  # None if the run did not record them


class Layout(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a table was read."""

    format: str = ""  # empty if it was not recorded
    separator: str | None = None
    decimal: str = "."
    header: int | None = None  # the 1-based row number; 0 if there is no header
    sheet: str | None = None
    transposed: bool = False

    @property
    def has_header(self) -> bool:
        return self.header != 0


class Column(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    role: Role = "number"
    reason: str = ""  # why the column has its role, as a clause that follows "because"
    categories: tuple[str, ...] = ()
    is_covariate: bool = False  # whether it comes from the sample sheet
    sentinels: tuple[float, ...] = ()  # see `Schema.masks_unseen_sentinels`
    # Statistics of the training data after `Schema.normalize`, for detecting distribution shift.
    low: float | None = None
    high: float | None = None
    missing_fraction: float | None = field(default=None, name="gaps")

    @property
    def is_feature(self) -> bool:
        return self.role in ("number", "category")


class Schema(Struct, frozen=True, kw_only=True):
    layout: Layout = Layout()
    columns: tuple[Column, ...]  # in the training table's order
    missing: tuple[str, ...] = ()  # the markers that `--missing` gives
    # Only the schemas that earlier releases stored set this. Each column's `sentinels` are then
    # missing values, and so is a number like −9999 that is far outside the training range.
    masks_unseen_sentinels: bool = False
    normalize: str | None = None  # the method of `--normalize`
    is_paired: bool = False  # whether a model takes differences from the mean of each group
    classes: tuple[str, ...] = ()  # in the order of their codes
    label_type: LabelType = "text"
    needed: frozenset[str] | None = None  # if a model uses only some features, their names

    @classmethod
    def from_features(
        cls, names: Iterable[str], categories: Mapping[str, Sequence[str]] | None = None
    ) -> Self:
        """Make a schema from feature names, with the `categories` of the categorical ones."""
        categories = categories or {}
        columns = (
            Column(name=name, role="category", categories=tuple(categories[name]))
            if name in categories
            else Column(name=name)
            for name in names
        )
        return cls(columns=tuple(columns))

    @property
    def features(self) -> list[Column]:
        return [column for column in self.columns if column.is_feature]

    @property
    def required_features(self) -> list[Column]:
        """The features that new rows must have."""
        return [f for f in self.features if self.needed is None or f.name in self.needed]

    @property
    def measurement_indices(self) -> list[int]:
        """The indices of the numeric features that are not from the sample sheet."""
        return [i for i, f in enumerate(self.features) if f.role == "number" and not f.is_covariate]

    @property
    def feature_ranges(self) -> list[tuple[float | None, float | None]]:
        return [(feature.low, feature.high) for feature in self.features]

    def find_column(self, role: Role) -> Column | None:
        """Return the first column that has this role, or None."""
        return next((column for column in self.columns if column.role == role), None)

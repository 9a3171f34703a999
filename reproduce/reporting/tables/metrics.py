"""The table of each class's metrics, for the report and for labelled new rows."""

from collections.abc import Sequence

from reproduce.reporting.tables.model import ABSENT, Cell, Row, Table
from reproduce.tabular.summary import Metrics

_MAX_CLASSES = 30
_HEADER = "Support", "Sensitivity (%)", "Specificity (%)", "Precision (%)", "F1 (%)", "AUC"
# For each metric: a scale factor, the format of its value, and the format of its bounds.
_FORMATS = *[(100, ".1f", ".1f")] * 4, (1, ".3f", ".2f")


def make_metrics_table(name: str, metrics: Metrics, class_names: Sequence[str]) -> Table:
    """Return a table, called `name`, of the `metrics` of the classes in `class_names`.

    Each class that occurs or is predicted has a row of values and a row of confidence intervals.
    """
    caption = "Metrics of each class against the rest"
    shown = [(k, v) for k, v in zip(class_names, metrics.classes, strict=True) if v.f1]
    if len(shown) > _MAX_CLASSES:
        caption += f": the {_MAX_CLASSES} of {len(shown):,} classes with the lowest F1"
        shown = sorted(shown, key=lambda item: item[1].f1 or ())[:_MAX_CLASSES]
    rows = []
    for class_name, (support, *rates, _) in shown:
        values, intervals = [f"{support:,}"], [""]
        for rate, (scale, spec, bound_spec) in zip(rates, _FORMATS, strict=True):
            values.append(f"{scale * rate.value:{spec}}" if rate else ABSENT)
            bounds = (rate.low, rate.high) if rate else ()
            intervals.append("–".join(f"{scale * bound:{bound_spec}}" for bound in bounds))
        rows.append(Row([class_name], list(map(Cell, values))))
        rows.append(Row(["95% CI"], list(map(Cell, intervals)), is_detail=True))
    return Table(name, caption, ["Class"], list(_HEADER), rows)

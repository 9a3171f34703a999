"""The reasons to distrust a run on a user's table: no signal, leakage and confounding."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from reproduce.formatting import format_p_value, format_quoted
from reproduce.stats.estimates import SIGNIFICANCE_LEVEL
from reproduce.tabular.analysis.results import Confounder

if TYPE_CHECKING:
    from reproduce.tabular.summary import Summary


class SummaryWarning(Struct, frozen=True, kw_only=True):
    """A reason to distrust a run's result.

    Attributes
    ----------
    kind : {"no_signal", "few_units", "leakage", "confounder"}
    columns : tuple of str
        The columns that cause it.
    option : str or None
        The option of `reproduce run` that tests or removes the cause.
    message : str
    """

    kind: Literal["no_signal", "few_units", "leakage", "confounder"]
    columns: tuple[str, ...] = ()
    option: str | None = None
    message: str


def iter_warnings(summary: "Summary") -> Iterator[SummaryWarning]:
    """Yield each warning that applies to `summary`."""
    if not summary.has_signal:
        yield make_no_signal_warning(summary)
    if names := summary.find_leaking_features():
        message = (
            f"{_format_subject(names)} is nearly the label: alone it classifies almost every "
            "sample. If it is derived from the label, or known only after it, give it to --drop."
        )
        option = shlex.join(["--drop", names[0]])
        yield SummaryWarning(kind="leakage", columns=tuple(names), option=option, message=message)
    confounders = summary.analysis.confounders if summary.analysis else ()
    if columns := [confounder for confounder in confounders if confounder.source != "row total"]:
        yield _make_column_warning(columns)
    for total in (confounder for confounder in confounders if confounder.source == "row total"):
        yield _make_total_warning(total, is_normalized=bool(summary.run.normalize))


def make_no_signal_warning(summary: "Summary") -> SummaryWarning:
    """Return the warning for a run without `has_signal`, which claims no more than was tested."""
    test = summary.permutation_test
    message = "The confidence intervals cannot tell the model from the majority-class baseline."
    if test and test.min_p_value > SIGNIFICANCE_LEVEL and test.is_exhaustive:
        message = f"{summary.n_units} experimental units are too few to tell signal from chance."
        return SummaryWarning(kind="few_units", message=message)
    if (
        test
        and test.min_p_value <= SIGNIFICANCE_LEVEL
        and all(auc.high >= 0.5 for auc in summary.class_aucs)
    ):
        message = (
            "No evidence of signal: the model is not clearly better than on permuted labels "
            f"({format_p_value(test.p_value)})."
        )
    return SummaryWarning(kind="no_signal", message=message)


def _format_subject(names: list[str]) -> str:
    return "Each of " * (len(names) > 1) + format_quoted(names, 3)


def _make_column_warning(confounders: list[Confounder]) -> SummaryWarning:
    names = [confounder.name for confounder in confounders]
    option = next((shlex.join(["--group", c.name]) for c in confounders if c.can_group), None)
    message = (
        f"{_format_subject(names)} is not a feature, but predicts the class. The model may have "
        "learnt its effect instead."
    )
    message += f" To test across its values, give {option}." if option else ""
    return SummaryWarning(kind="confounder", columns=tuple(names), option=option, message=message)


def _make_total_warning(total: Confounder, *, is_normalized: bool) -> SummaryWarning:
    option = None if is_normalized else "--normalize total"
    remedy = (
        f"If it is technical, as sequencing depth is, give {option}."
        if option
        else "After normalization, a model can still see it in the values' variance."
    )
    message = f"The row total predicts the class. {remedy}"
    return SummaryWarning(kind="confounder", columns=(total.name,), option=option, message=message)

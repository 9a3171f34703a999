"""A summary's conclusions as plain values: `result.summary`, and summary.json."""

import shlex
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from reproduce.formatting import format_p_value, format_quoted
from reproduce.results.names import format_model
from reproduce.stats.estimates import SIGNIFICANCE_LEVEL
from reproduce.tabular.analysis import Confounder
from reproduce.tabular.summary import Summary, compute_threshold


class SummaryWarning(Struct, frozen=True, kw_only=True):
    """A reason to distrust a run's result.

    Attributes
    ----------
    kind : {"no_signal", "few_units", "leakage", "confounder"}
    columns : tuple of str
        Those that cause it.
    option : str or None
        The option of `reproduce run` that tests or removes the cause.
    message : str
    """

    kind: Literal["no_signal", "few_units", "leakage", "confounder"]
    columns: tuple[str, ...] = ()
    option: str | None = None
    message: str


class Findings(Struct, frozen=True, kw_only=True):
    """What a run on your table found. Errors are in %, and intervals are at 95%.

    A value is None if it does not apply, or if the run did not compute it.

    Attributes
    ----------
    model : str
        The recommended model.
    metric : {"error", "balanced"}
    error, error_ci : float, and a pair of floats
        On test samples, of the model selection as a whole.
    baseline_error : float
        Of always predicting the majority class.
    auc, auc_ci : float, and a pair of floats
    n_units : int
        The number of experimental units among the test samples. A unit is a group's samples of one
        class or, without groups, a sample.
    p_value, observed_error, null_errors : float, float, and a tuple of floats
        Of the permutation test, with its balanced errors on the true and on permuted labels.
    positive_class, threshold : str, and float
        Of two classes, the positive one is predicted above that probability.
    signature : tuple of str
        The fewest features whose validation loss was within one standard error of all features'.
    warnings : tuple of SummaryWarning
    """

    model: str
    metric: str
    error: float
    error_ci: tuple[float, float]
    baseline_error: float
    auc: float | None
    auc_ci: tuple[float, float] | None
    n_units: int
    p_value: float | None
    observed_error: float | None
    null_errors: tuple[float, ...]
    positive_class: str | None
    threshold: float | None
    signature: tuple[str, ...] | None
    warnings: tuple[SummaryWarning, ...]


def collect_findings(summary: Summary) -> Findings:
    estimate, auc, test = summary.estimate, summary.auc_estimate, summary.permutation_test
    positive, signature = summary.positive_class, summary.signature
    features = summary.get_feature_names(signature.arrays.selected_features) if signature else []
    return Findings(
        model=format_model(summary.recommended),
        metric=summary.run.metric,
        error=float(estimate.value),
        error_ci=(float(estimate.low), float(estimate.high)),
        baseline_error=float(estimate.baseline),
        auc=summary.auc,
        auc_ci=(auc.low, auc.high) if auc else None,
        n_units=summary.n_units,
        p_value=test.p_value if test else None,
        observed_error=test.observed if test else None,
        null_errors=test.null_errors if test else (),
        positive_class=None if positive is None else summary.recommended.class_names[positive],
        threshold=compute_threshold(summary.recommended),
        signature=tuple(features) if features and summary.has_signal else None,
        warnings=tuple(iter_warnings(summary)),
    )


def iter_warnings(summary: Summary) -> Iterator[SummaryWarning]:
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


def make_no_signal_warning(summary: Summary) -> SummaryWarning:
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

"""The check of each kind of claim.

A check takes a `claim`, which has the methods and thresholds from the experiment file, and the
`evidence` of one data set. It yields comparisons, or raises MissingResultError.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise, product
from statistics import fmean, median

from reproduce.config.claims import Claim
from reproduce.formatting import format_p_value, format_value, join_with_and
from reproduce.methods.registry import get_method_title
from reproduce.papers.published import get_published
from reproduce.papers.verdicts import (
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    Comparison,
    Interval,
    assess_condition,
    assess_p_value,
    combine_verdicts,
)
from reproduce.results.loading import CVResult, find_lowest_error, group_results, rank_variant
from reproduce.results.names import (
    format_configuration,
    format_param,
    format_pipeline,
    format_reducer,
    format_variant,
)
from reproduce.stats.estimates import SIGNIFICANCE_LEVEL
from reproduce.storage.records import UNDEFINED, Run

_SUBSET_TITLES = {"train": "training", "test": "test"}
_ACTIONS = "fit", "predict"


class MissingResultError(Exception):
    """A result that the claim needs is not stored."""


@dataclass
class Evidence:
    """The `stored` results of one data set's table or study. `used` has those that a check read."""

    stored: list[CVResult]
    used: list[CVResult] = field(default_factory=list)

    @property
    def run(self) -> Run:
        if not self.stored:
            raise MissingResultError
        return self.stored[0].run

    def find_results(self, reducer: str, dim: int) -> list[CVResult]:
        """Return the results of `reducer` at `dim`. An unreduced result matches any dimension."""
        return [
            r for r in self.stored if r.reducer == reducer and (r.dim == dim or not r.is_reduced)
        ]

    def require_result(self, reducer: str, dim: int, classifier: str) -> CVResult:
        """Return the finished result of `reducer`, `dim` and `classifier`."""
        matches = [r for r in self.find_results(reducer, dim) if r.classifier == classifier]
        return self._require_done(matches)[0]

    def require_all(self) -> list[CVResult]:
        """Return all results that are defined. Raise MissingResultError unless all are finished."""
        return self._require_done([result for result in self.stored if result.status != UNDEFINED])

    def require_series(self, param: str) -> list[CVResult]:
        """Return the finished results that vary `param`, in ascending order of its value."""
        results = [result for result in self.require_all() if param in result.variant]
        if len(results) < 2:
            raise MissingResultError
        return sorted(results, key=rank_variant)

    def _require_done(self, results: list[CVResult]) -> list[CVResult]:
        if not results or not all(result.is_done for result in results):
            raise MissingResultError
        self.used += results
        return results


def _describe_error(result: CVResult) -> str:
    return f"{result.run.title}, {format_configuration(result)}: {result.estimate.value:.2f}"


def _compute_p_lower(result: CVResult, other: CVResult) -> float:
    """Return the one-sided p-value of a paired test that `result` has less error than `other`."""
    return result.losses.compute_p_lower(other.losses)


def _assess_lower(result: CVResult, other: CVResult) -> str:
    """Return whether `result` has less error than `other`, without a test. A tie is not lower."""
    return assess_condition(round(result.estimate.value - other.estimate.value, 9) < 0)


def _get_dims(claim: Claim, evidence: Evidence) -> Sequence[int]:
    """Return the dimensions that `claim` names, or else those of the data set in `evidence`."""
    dims = claim.dims or evidence.run.experiment.get_dataset(evidence.run.dataset).dims
    stored = {result.dim for result in evidence.stored if result.reducer == claim.reducer}
    if not (isinstance(dims, tuple) or stored):
        raise MissingResultError
    return dims if isinstance(dims, tuple) else sorted(stored)


def _iter_pairs(
    claim: Claim, evidence: Evidence, *classifiers: str
) -> Iterator[tuple[CVResult, list[CVResult]]]:
    """Yield each result of `claim.reducer` in `evidence`, with the baselines at its dimension.

    `classifiers` defaults to `claim.classifiers`.
    """
    for classifier, dim in product(classifiers or claim.classifiers, _get_dims(claim, evidence)):
        baselines = [
            evidence.require_result(name, dim, classifier)
            for name in claim.baselines
            if all(result.status != UNDEFINED for result in evidence.find_results(name, dim))
        ]
        if baselines:
            yield evidence.require_result(claim.reducer, dim, classifier), baselines


def _check_beats(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that the reducer's error is significantly lower than every baseline's."""
    for result, baselines in _iter_pairs(claim, evidence):
        p_values = [_compute_p_lower(result, baseline) for baseline in baselines]
        against = join_with_and(
            f"{baseline.reducer_title} {baseline.estimate.value:.2f} ({format_p_value(p)})"
            for baseline, p in zip(baselines, p_values, strict=True)
        )
        text = f"{_describe_error(result)} against {against}"
        yield Comparison(assess_p_value(max(p_values)), text)


def _get_published_pair(result: CVResult, baselines: list[CVResult]) -> tuple[float, float] | None:
    """Return the paper's error for `result` and its lowest for `baselines`, if it has them all."""
    errors = [error for r in (result, *baselines) if (error := get_published(r).error) is not None]
    return (errors[0], min(errors[1:])) if len(errors) > len(baselines) else None


def _check_majority(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Compare each error with the best baseline's. `Finding` counts these over all data sets."""
    for result, baselines in _iter_pairs(claim, evidence):
        best = find_lowest_error(baselines)
        text = f"{_describe_error(result)} against {best.reducer_title} {best.estimate.value:.2f}"
        holds_in_paper = None
        if published := _get_published_pair(result, baselines):
            error, lowest = published
            text += f" (paper: {error:.2f} against {lowest:.2f})"
            holds_in_paper = error < lowest
        yield Comparison(_assess_lower(result, best), text, holds_in_paper)


def _check_gains(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that the gain over the best baseline is at least the paper's, less `claim.within`."""
    for result, baselines in _iter_pairs(claim, evidence):
        best = find_lowest_error(baselines)
        gain = Interval(*result.losses.compute_relative_gain(best.losses))
        error, lowest = _get_published_pair(result, baselines) or (math.nan, math.nan)
        published_gain = 100 * (1 - error / (lowest or math.nan))
        yield Comparison(
            gain.assess_range(minimum=published_gain - claim.within),
            f"{result.run.title}, {format_configuration(result)}: {gain:.1f}% "
            f"fewer errors than {best.reducer_title} (paper: {published_gain:.1f}%)",
        )


def _check_lead_fades(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that the lead over the baselines is significantly greatest at the first dimension."""
    for classifier in claim.classifiers:
        pairs = list(_iter_pairs(claim, evidence, classifier))
        leads = [find_lowest_error(baselines).losses - result.losses for result, baselines in pairs]
        if len(leads) < 2:
            raise MissingResultError
        p_lead = max(_compute_p_lower(pairs[0][0], baseline) for baseline in pairs[0][1])
        p = max(lead.compute_p_lower(leads[0]) for lead in leads[1:])
        yield Comparison(
            combine_verdicts(assess_p_value(p), assess_p_value(p_lead)),
            f"{evidence.run.title}, {pairs[0][0].classifier_title}: leads of "
            f"{join_with_and(f'{lead.mean:+z.2f}' for lead in leads)} points at dimensions "
            f"{join_with_and(r.dim for r, _ in pairs)} "
            f"(weakest test: {format_p_value(max(p, p_lead))})",
        )


def _find_shared_values(lists: list[list[object]]) -> list[object]:
    return [value for value in lists[0] if all(value in values for values in lists)]


def _check_shared_optimum(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that one value of `claim.setting` gives the lowest error for every classifier.

    If the optima differ, that counts against the claim only if every value is significantly worse
    than the best for some classifier.
    """
    param = claim.setting
    for reducer, series in group_results(evidence.require_series(param), format_reducer).items():
        optima, minima, ties = [], [], []
        for classifier, results in group_results(series, lambda r: r.classifier_title).items():
            best = find_lowest_error(results)
            optima.append(f"{best.variant[param]} for {classifier} ({best.estimate.value:.2f})")
            lowest = (r for r in results if math.isclose(r.estimate.value, best.estimate.value))
            minima.append([result.variant[param] for result in lowest])
            tied = (r for r in results if _compute_p_lower(best, r) >= SIGNIFICANCE_LEVEL)
            ties.append([result.variant[param] for result in tied])
        shared_ties = _find_shared_values(ties)
        yield Comparison(
            HOLDS if _find_shared_values(minima) else INCONCLUSIVE if shared_ties else FAILS,
            f"{series[0].run.title}, {reducer}: best is {join_with_and(optima)}; "
            f"as good as the best for both: {join_with_and(shared_ties or ['none'])}",
        )


def _check_directions(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that each projection's angle is within `claim.within` degrees of the paper's."""
    by_reducer = group_results(evidence.require_all(), lambda result: result.reducer)
    for reducer, angles in claim.angles.items():
        if len(by_reducer.get(reducer, [])) != len(angles):
            raise MissingResultError
        for result, expected in zip(by_reducer[reducer], angles, strict=True):
            repeats = result.split_repeats()
            angle = Interval.from_repeats([min(r.angle, 180 - r.angle) for r in repeats])
            name = ", ".join(filter(None, [result.reducer_title, format_variant(result)]))
            text = f"{name}: {angle:.1f}° from the x axis (paper: about {expected:g}°)"
            verdict = angle.assess_range(expected - claim.within, expected + claim.within)
            yield Comparison(verdict, text)


def _iter_traces(
    evidence: Evidence, measure: str
) -> Iterator[tuple[list[list[float]], Interval, str]]:
    """Yield each result's traces of `measure` by repeat, their final value, and a description."""
    for result, (subset, title) in product(evidence.require_all(), _SUBSET_TITLES.items()):
        traces = [repeat.get_trace(subset, measure) for repeat in result.split_repeats()]
        if not all(traces):
            raise MissingResultError
        first = fmean(trace[0] for trace in traces)
        last = Interval.from_repeats([trace[-1] for trace in traces])
        name = f"{result.run.title}, {format_variant(result) or format_reducer(result)}"
        yield traces, last, f"{name}, {title} set: {measure} goes from {first:.3f} to {last:.3f}"


def _check_collapses(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that the scatter shrinks by `claim.factor`, and ends at most at `claim.at_most`."""
    for traces, last, text in _iter_traces(evidence, "scatter"):
        ratio = Interval.from_repeats([trace[-1] / trace[0] for trace in traces])
        verdicts = (
            last.assess_range(maximum=claim.at_most),
            ratio.assess_range(maximum=1 / claim.factor),
        )
        yield Comparison(combine_verdicts(*verdicts), text)


def _check_simplex(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that the final irregularity of the class centroids is at most `claim.at_most`."""
    for _, last, text in _iter_traces(evidence, "irregularity"):
        yield Comparison(last.assess_range(maximum=claim.at_most), text)


def _check_levels_off(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that the error falls until the dimension is n_classes - 1, and then stays level.

    Level means equivalent: the confidence interval of the change is within ± `claim.within`.
    """
    results = sorted(evidence.require_all(), key=lambda result: result.dim)
    plateau = [result for result in results if result.dim >= result.run.n_classes - 1]
    if not 1 < len(plateau) < len(results):
        raise MissingResultError
    first, knee = results[0], plateau[0]

    def describe_change(start: CVResult, end: CVResult) -> str:
        ends = (f"{result.estimate.value:.2f} at L = {result.dim}" for result in (start, end))
        return f"{start.run.title}: from {' to '.join(ends)}"

    gain = Interval(*knee.losses.compute_relative_gain(first.losses))
    yield Comparison(
        gain.assess_range(minimum=100 - 100 / claim.factor),
        f"{describe_change(first, knee)}, {gain:.1f}% fewer errors",
    )
    for result in plateau[1:]:
        difference = result.losses - knee.losses
        change = Interval(difference.mean, difference.compute_margin(SIGNIFICANCE_LEVEL / 2))
        yield Comparison(
            change.assess_range(-claim.within, claim.within),
            f"{describe_change(knee, result)}, a change of {change:z.2f}",
        )


def _describe_series(results: list[CVResult], param: str) -> str:
    return f"{results[0].run.title}, {param} of {join_with_and(r.variant[param] for r in results)}"


def _get_seconds(result: CVResult, action: str) -> float:
    """Return the duration of `action` ("fit" or "predict") in `result`, or NaN if it has none."""
    seconds = result.fit_seconds if action == "fit" else result.get_metric("predict_seconds")
    return seconds or math.nan


def _compare_durations(claim: Claim, fast: CVResult, slow: CVResult, action: str) -> Comparison:
    """Check that `slow` takes more than `claim.factor` times as long as `fast` for `action`.

    The repeats are paired by seed, and the interval is on the logarithm of their ratios.
    """
    pairs = zip(fast.split_repeats(), slow.split_repeats(), strict=True)
    log_ratio = Interval.from_repeats(
        [math.log(_get_seconds(b, action) / _get_seconds(a, action)) for a, b in pairs]
    )
    low, ratio, high = (math.exp(log_ratio.value + k * log_ratio.margin) for k in (-1, 0, 1))
    durations = (f"{_get_seconds(r, action):.3g} s for {format_pipeline(r)}" for r in (fast, slow))
    return Comparison(
        log_ratio.assess_range(minimum=math.log(claim.factor)),
        f"{fast.run.title}, time to {action}: {join_with_and(durations)}, a ratio of {ratio:.2f}"
        + f" (95% CI {low:.2f} to {high:.2f})" * bool(log_ratio.margin),
    )


def _check_trades_time(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that larger values of `claim.setting` lower the error and take more time."""
    results = evidence.require_series(claim.setting)
    p, name = _compute_p_lower(results[-1], results[0]), _describe_series(results, claim.setting)
    is_monotonic = all(_compute_p_lower(*pair) >= SIGNIFICANCE_LEVEL for pair in pairwise(results))
    errors = join_with_and(f"{result.estimate.value:.2f}" for result in results)
    verdict = combine_verdicts(assess_p_value(p), assess_condition(is_monotonic))
    yield Comparison(verdict, f"{name}: errors of {errors} ({format_p_value(p)})")
    for action in _ACTIONS:
        yield _compare_durations(claim, results[0], results[-1], action)


def _check_speeds_up(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that the largest value of `claim.setting` makes fitting `claim.factor` times faster."""
    results = evidence.require_series(claim.setting)
    yield _compare_durations(claim, results[-1], results[0], "fit")


def _iter_contrasts(claim: Claim, evidence: Evidence) -> Iterator[tuple[CVResult, CVResult, str]]:
    """Yield each pair of results at `claim.better` and `claim.worse`, and the pair's name.

    The two results are from `evidence`, and differ only in `claim.setting`.
    """

    def format_pair_name(result: CVResult) -> str:
        fixed = [format_param(k, v) for k, v in result.variant.items() if k != claim.setting]
        # `format_reducer` would name a fit without iterations differently from its counterpart.
        reducer = get_method_title(result.reducer, result.run.experiment)
        return ", ".join([f"{reducer} {result.dim} with {result.classifier_title}", *fixed])

    for name, pair in group_results(
        evidence.require_series(claim.setting), format_pair_name
    ).items():
        by_value = {result.variant[claim.setting]: result for result in pair}
        if claim.better not in by_value or claim.worse not in by_value:
            raise MissingResultError
        yield by_value[claim.better], by_value[claim.worse], name


def _compare_errors(claim: Claim, better: CVResult, worse: CVResult, name: str) -> Comparison:
    """Compare the errors of `better` and `worse`. A sign test needs only which one is lower."""
    p = _compute_p_lower(better, worse)
    return Comparison(
        _assess_lower(better, worse) if claim.uses_sign_test else assess_p_value(p),
        f"{better.run.title}, {name}: {better.estimate.value:.2f} at "
        f"{format_param(claim.setting, claim.better)}, against {worse.estimate.value:.2f} at "
        f"{format_value(claim.worse)} ({format_p_value(p)})",
    )


def _check_improves(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that the error is lower at `claim.better` than at `claim.worse`."""
    return (_compare_errors(claim, *contrast) for contrast in _iter_contrasts(claim, evidence))


def _require_metric(result: CVResult, name: str) -> float:
    if (value := result.get_metric(name)) is None:
        raise MissingResultError
    return value


def _check_overfits(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that `claim.worse` gives a higher test error and a lower training loss.

    The training loss is checked because a failed optimization also raises the test error.
    """
    for better, worse, name in _iter_contrasts(claim, evidence):
        errors = _compare_errors(claim, better, worse, name)
        better_loss, worse_loss = (_require_metric(result, "loss") for result in (better, worse))
        yield Comparison(
            combine_verdicts(errors.verdict, assess_condition(worse_loss < better_loss)),
            f"{errors.text}; training losses of {better_loss:.3f} and {worse_loss:.3f}",
        )


def _estimate_exponent(results: Sequence[CVResult], param: str) -> float:
    """Return the exponent with which the gradient's duration grows with `param` in `results`.

    It is the median log-log slope over all pairs of sizes (the Theil-Sen estimator). Each duration
    is the minimum over a fit's evaluations, and the median discards an outlier.
    """
    points = [
        (float(str(result.variant[param])), _require_metric(result, "gradient_seconds"))
        for result in results
    ]
    slopes = [
        math.log(end_seconds / start_seconds, end_share / start_share)
        for (start_share, start_seconds), (end_share, end_seconds) in combinations(points, 2)
        if start_share != end_share
    ]
    if not slopes:
        raise MissingResultError
    return median(slopes)


def _check_gradient_cost(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that each reducer's exponent is within `claim.within` of the paper's."""
    for reducer, expected in claim.exponents.items():
        param = f"{reducer}.share"
        results = evidence.require_series(param)
        by_repeat = zip(*(result.split_repeats() for result in results), strict=True)
        exponent = Interval.from_repeats([_estimate_exponent(r, param) for r in by_repeat])
        durations = (f"{1000 * _require_metric(r, 'gradient_seconds'):.3g}" for r in results)
        yield Comparison(
            exponent.assess_range(expected - claim.within, expected + claim.within),
            f"{_describe_series(results, param)}: {join_with_and(durations)} ms per gradient, "
            f"an exponent of {exponent:.2f} (paper: {expected:g})",
        )


def _check_faster(claim: Claim, evidence: Evidence) -> Iterator[Comparison]:
    """Check that the reducer fits and predicts `claim.factor` times faster than each baseline."""
    results = evidence.require_all()
    proposed = [result for result in results if result.reducer == claim.reducer]
    baselines = [result for result in results if result.reducer in claim.baselines]
    if not (proposed and baselines):
        raise MissingResultError
    for result, baseline, action in product(proposed, baselines, _ACTIONS):
        yield _compare_durations(claim, result, baseline, action)


CLAIM_CHECKS = {
    "improves": _check_improves,
    "overfits": _check_overfits,
    "gradient-cost": _check_gradient_cost,
    "faster": _check_faster,
    "beats": _check_beats,
    "gains": _check_gains,
    "lead-fades": _check_lead_fades,
    "majority": _check_majority,
    "same-best": _check_shared_optimum,
    "directions": _check_directions,
    "collapses": _check_collapses,
    "simplex": _check_simplex,
    "levels-off": _check_levels_off,
    "trades-time": _check_trades_time,
    "speeds-up": _check_speeds_up,
}

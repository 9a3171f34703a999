"""The notes below tables, which explain their marks, hyperparameter searches and limitations."""

from collections import Counter
from collections.abc import Collection, Iterator

from reproduce.formatting import capitalize_first, format_count, join_distinct, join_with_and
from reproduce.methods.registry import get_method_title
from reproduce.papers.published import get_published, group_by_cause
from reproduce.reporting.tables.model import (
    BOLD_MARK,
    DEVIATION_MARK,
    OPTIMISTIC_MARK,
    OUTDATED_MARK,
    UNDEFINED_MARK,
    Note,
    make_cause_anchor,
)
from reproduce.results.loading import CVResult, group_results
from reproduce.results.names import format_configuration, format_reducer
from reproduce.stats.estimates import ERROR
from reproduce.storage.records import FAILED, PENDING, UNDEFINED

_MAX_VALUES_LISTED = 4


def iter_run_notes(results: list[CVResult], compare: bool) -> Iterator[Note]:
    """Yield the notes for one run's `results`, with those on the verdicts if `compare`."""
    run, published = results[0].run, list(map(get_published, results))
    yield from map(Note, [*run.messages, *_describe_table(results)])
    if run.experiment.layout == "grid":
        ties = ", and all that do not differ from it in a paired test" * (
            run.experiment.bold == "tied"
        )
        yield Note(f"Bold is the best of a column{ties}.", mark=BOLD_MARK)
    yield from (Note(text, mark=DEVIATION_MARK) for text in describe_repeats(results))
    yield from iter_search_notes(results)
    yield from iter_status_notes(results)
    if not compare or all(figures.error is None for figures in published):
        return
    if not any(figures.verdict for figures in published):
        yield Note(
            "There are no verdicts, as these are not finished cells of the paper's own protocol."
        )
    elif any(figures.std for figures in published):
        yield Note("A result matches if it is within 1.96 of the paper's standard deviations.")
    else:
        interval = f"the 95% confidence interval of the paper's error on {run.n_test:,} samples"
        yield Note(f"A result matches if it is within {interval}.")
    yield from iter_cause_notes(results)


def _describe_table(results: list[CVResult]) -> Iterator[str]:
    run = results[0].run
    if run.schema and run.experiment.recommend:
        yield (
            "Each cell is the test error of one fixed configuration, so the lowest is optimistic. "
            "Quote the summary's error, which includes the selection among them."
        )
    if run.metric != ERROR:
        yield (
            "Balanced error is the mean of the classes' error rates. The classes counted equally "
            "in the hyperparameter search, and every method that can weight them did so."
        )
    yield from dict.fromkeys(result.apart for result in results if result.apart)
    for group in group_results(results, lambda result: result.classifier).values():
        errors = [repeat.metrics.get("errors") for result in group for repeat in result.repeats]
        if (count := max((len(e) for e in errors if isinstance(e, list)), default=1)) > 1:
            yield f"{group[0].classifier_title} is the mean of {count} orderings of the samples."


def describe_repeats(results: list[CVResult]) -> Iterator[str]:
    """Yield a sentence on the seeds or splits that `results` average, if there are several."""
    repeats = dict.fromkeys(
        format_count(len(r.repeats), "seed" if len(r.repeats) == len(r.seeds) else "split")
        for r in results
        if len(r.repeats) > 1
    )
    if repeats:
        yield f"Mean {DEVIATION_MARK} standard deviation over {' or '.join(repeats)}."


def _format_grid(values: Collection[object]) -> str:
    numbers = sorted(value for value in values if isinstance(value, int | float))
    if len(numbers) < len(values):
        return join_with_and(values)
    if len(numbers) > _MAX_VALUES_LISTED:
        return f"{len(numbers)} values from {numbers[0]:g} to {numbers[-1]:g}"
    return join_with_and(numbers)


def _format_search(name: str, results: list[CVResult]) -> str:
    """Return a phrase on the grid of the hyperparameter `name` in `results`.

    If a search selected values beyond the grid, the phrase names the most extreme ones.
    """
    values = {repr(value): value for r in results for value in r.param_grid[name]}.values()
    params = (
        p for r in results for repeat in r.repeats for p in (repeat.params, *repeat.fold_params)
    )
    numbers = [value for value in values if isinstance(value, int | float)]
    selected = [value for p in params if isinstance(value := p.get(name), int | float)]
    text = f"{name} among {_format_grid(values)}"
    if len(numbers) < len(values):
        return text
    extremes = [v for v in (min(numbers + selected), max(numbers + selected)) if v not in numbers]
    return f"{text} (extended to {join_with_and(extremes)})" if extremes else text


def iter_search_notes(results: list[CVResult]) -> Iterator[Note]:
    """Yield notes that name each hyperparameter searched in `results`, with all of its values."""
    for mark, opening in [
        (OPTIMISTIC_MARK, f"{OPTIMISTIC_MARK} Optimistic, because the lowest test error selected"),
        ("", "Hyperparameter search on validation samples selected"),
    ]:
        by_name: dict[str, list[CVResult]] = {}
        for result in results:
            for name in result.param_grid:
                if result.is_done and (name in result.chosen_on_test) == bool(mark):
                    by_name.setdefault(name, []).append(result)
        if by_name:
            texts = (_format_search(name, group) for name, group in by_name.items())
            yield Note(f"{opening} {'; '.join(texts)}.", mark=mark)


def describe_limits(results: list[CVResult]) -> Iterator[str]:
    """Yield a sentence for each method in `results` that used a subsample or did not converge."""

    def iter_caps(metric: str, title: str) -> Iterator[tuple[str, str]]:
        for cap, group in group_results(results, lambda r: r.get_metric(metric)).items():
            if cap:
                yield join_with_and(dict.fromkeys(getattr(r, title) for r in group)), f"{cap:,.0f}"

    if titles := dict.fromkeys(r.reducer_title for r in results if r.is_initialization):
        yield f"{join_with_and(titles)}: the first model, before any iteration."
    for metric, title in ("row_cap", "reducer_title"), ("classifier_rows", "classifier_title"):
        for names, cap in iter_caps(metric, title):
            yield f"{names} used a random {cap} of the training samples."
    for names, cap in iter_caps("column_cap", "classifier_title"):
        names = capitalize_first(names)
        yield f"{names} used the {cap} features of highest F statistic in each fold."
    if size := max((result.get_metric("tuning_rows") or 0 for result in results), default=0):
        yield f"Hyperparameters were selected by fits on at most {size:,.0f} samples."
    if reducers := [format_reducer(r) for r in results if r.get_metric("converged") is not None]:
        yield f"A solver stopped before it converged for {join_distinct(reducers)}."


def iter_status_notes(results: list[CVResult]) -> Iterator[Note]:
    """Yield notes on those of `results` that are undefined, capped, failed, pending or outdated."""
    by_status = group_results(results, lambda result: result.status)
    for reason in dict.fromkeys(result.reason for result in by_status.get(UNDEFINED, [])):
        yield Note(f"{UNDEFINED_MARK} {reason}.", mark=UNDEFINED_MARK)
    yield from map(Note, describe_limits(results))
    failures = group_results(by_status.get(FAILED, []), lambda r: (r.reason, r.full_command))
    for (reason, command), group in failures.items():
        names = join_distinct(map(format_configuration, group))
        yield Note(f"Failed, {names}: {str(reason).rstrip('.')}. Try again with", command)
    for command, count in Counter(
        result.full_command for result in by_status.get(PENDING, [])
    ).items():
        yield Note(f"Pending: {format_count(count, 'configuration')}. Finish with", command)
    yield from list_outdated_notes(results)


def list_outdated_notes(results: list[CVResult]) -> list[Note]:
    """Return notes on the outdated ones among `results`, with the commands that refresh them."""
    notes, outdated = [], [result for result in results if result.outdated]
    for command, group in group_results(outdated, lambda result: result.full_command).items():
        titles = (get_method_title(name, r.run.experiment) for r in group for name in r.outdated)
        text = (
            f"{OUTDATED_MARK} {format_count(len(group), 'result')} came from another revision of "
            f"{join_with_and(dict.fromkeys(titles))} than the latest. Refresh with"
        )
        notes.append(Note(text, command, mark=OUTDATED_MARK))
    return notes


def iter_cause_notes(results: list[CVResult]) -> Iterator[Note]:
    """Yield a note for each cause of a difference between `results` and the paper."""
    for cause, group in group_by_cause(results).items():
        names = "; ".join(
            f"{join_with_and([format_reducer(first), *(r.dim for r in later)])} "
            f"with {first.classifier_title}"
            for first, *later in group_results(group, lambda r: (r.reducer, r.classifier)).values()
        )
        title = cause.title if cause else "No cause is known"
        yield Note(f"{title}. Differing: {names}.", link=make_cause_anchor(cause))

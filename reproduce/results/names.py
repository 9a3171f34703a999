"""The names of runs, results and hyperparameters in messages and tables."""

from msgspec.structs import replace

from reproduce.formatting import capitalize_first, format_count, format_value, join_with_and
from reproduce.methods.registry import get_method_title, split_reducer
from reproduce.results.loading import CVResult, group_results
from reproduce.storage.records import Run


def format_param(name: str, value: object) -> str:
    return f"{name} = {format_value(value)}"


def format_variant(result: CVResult) -> str:
    """Return the varied parameters of `result`, as in "svm.C = 10"."""
    return ", ".join(format_param(*item) for item in result.variant.items())


def format_best_params(result: CVResult) -> str:
    """Return the hyperparameters selected for `result`. "/" separates repeats that disagree."""
    return ", ".join(
        format_param(name, "/".join(map(format_value, result.get_param_values(name))))
        for name in (result.param_grid if result.is_done else ())
    )


def format_seeds(run: Run) -> str:
    return f"{'seeds' if len(run.seeds) > 1 else 'seed'} {join_with_and(run.seeds)}"


def format_run_name(run: Run) -> str:
    """Return the protocol and the seeds of `run`, as in "paper protocol, seed 0"."""
    kind = f"experiment {run.protocol}" if run.experiment_text else f"{run.protocol} protocol"
    return f"{kind}, {format_seeds(run)}"


def format_run_title(run: Run) -> str:
    """Return the title of the data of `run`, with any non-default protocol and changes."""
    shows_protocol = run.experiment_text or run.experiment.get_dataset(run.dataset).compare_with
    title = f"{run.title}, {run.protocol}" if shows_protocol else run.title
    return f"{title}, changed by {' '.join(run.changes)}" if run.changes else title


def describe_run(run: Run) -> str:
    """Return one sentence with the name and the id of `run`, and the size of its data."""
    n_train = run.experiment.get_cv(run.dataset).first or run.n_train
    samples = {
        "given": f"{n_train:,} training and {run.n_test:,} test samples",
        "every fold": f"{n_train:,} samples, cross-validated in {run.n_folds} folds",
        "one fold": f"{n_train:,} samples, of which {run.n_test:,} were held out to test",
    }[run.test_scheme]
    features = format_count(run.n_features, "standardised feature" if run.scaled else "feature")
    return (
        f"{capitalize_first(format_run_name(run))}, run {run.short_id}, data {run.digest[:8]}: "
        f"{samples}; {features}, {run.n_classes} classes."
    )


def format_run_names(results: list[CVResult]) -> str:
    """Return the data set titles and the names of the runs that `results` come from."""
    by_name = group_results(results, lambda r: " ".join([format_run_name(r.run), *r.run.changes]))
    return "; ".join(
        f"{join_with_and(dict.fromkeys(result.run.title for result in group))} ({name})"
        for name, group in by_name.items()
    )


def format_reducer(result: CVResult) -> str:
    """Return the reducer of `result` with its dimension, as in "LDA 2"."""
    return result.reducer_title + (f" {result.dim}" if result.is_reduced else "")


def append_variant(name: str, result: CVResult) -> str:
    """Return `name`, followed in parentheses by any varied parameters of `result`."""
    return f"{name} ({format_variant(result)})" if result.variant else name


def format_series(result: CVResult) -> str:
    """Return the label of the table row or curve of `result`: its reducer and its variant."""
    return append_variant(result.reducer_title, result)


def format_configuration(result: CVResult) -> str:
    """Return the name of `result`, as in "LDA 2 with Gaussian SVM"."""
    return append_variant(f"{format_reducer(result)} with {result.classifier_title}", result)


def format_pipeline(result: CVResult) -> str:
    """Return the name of `result` in the MAC poster's style, as in "PCA (40) + Gaussian SVM"."""
    steps, names = split_reducer(result.reducer), []
    for step in steps:
        is_last = step == steps[-1]
        dims = [result.dim] if is_last else result.get_param_values(f"{step}.n_components")
        title = get_method_title(step, result.run.experiment)
        if is_last and result.is_initialization:
            title += " initialization"
        names.append(title + "".join(f" ({dim})" for dim in dims))
    if not (result.block and result.block.joint == result.classifier):
        names.append(capitalize_first(result.classifier_title))
    return append_variant(" + ".join(names), result)


def format_model(result: CVResult) -> str:
    """Return the name of `result` in words, as in "LDA to 2 dimensions, then Gaussian SVM"."""
    if result.is_reduced:
        source = f" from {format_count(size, 'feature')}" if (size := result.max_features) else ""
        reduction = f"{result.reducer_title}{source} to {format_count(result.dim, 'dimension')}"
        name = f"{reduction}, then {result.classifier_title}"
    else:
        name = f"{result.classifier_title} on all {format_count(result.dim, 'feature')}, unreduced"
    variant = {k: v for k, v in result.variant.items() if not k.endswith(".max_features")}
    return append_variant(name, replace(result, variant=variant))

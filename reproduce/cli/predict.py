"""The commands that apply a stored model to new rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reproduce.cli import options
from reproduce.errors import ReproduceError, UsageError
from reproduce.files import validate_suffix
from reproduce.formatting import capitalize_first, format_count, truncate_messages
from reproduce.options import FileOptions
from reproduce.reporting.formats.csv import describe_formulas, render_columns
from reproduce.results.loading import CVResult
from reproduce.results.names import format_configuration, format_reducer, format_run_name
from reproduce.stats.estimates import METRIC_TITLES
from reproduce.storage.input_files import validate_output_path
from reproduce.storage.records import RunQuery
from reproduce.storage.store import Store

if TYPE_CHECKING:
    from reproduce.io.new_rows import NewRows
    from reproduce.tabular.new_samples import NewPredictions

_new_rows_options = options.combine_options(
    click.option(
        "--features",
        type=click.IntRange(1),
        metavar="N",
        help="Use the model of the signature that has N selected features.",
    ),
    click.argument("source", metavar="INPUT", type=options.INPUT_FILE),
    click.option(
        "--output",
        type=options.OUTPUT_FILE,
        default="-",
        help="CSV file to write. Default: -, which is standard output.",
    ),
    click.option(
        "--outliers",
        is_flag=True,
        help="Add each row's distances from a PCA model of the training samples, as the columns "
        "t2, q_residual and outlier.",
    ),
    click.option(
        "--force",
        is_flag=True,
        help="Continue even if INPUT's values are unlike the training data (a distribution shift).",
    ),
    options.add_struct_options(FileOptions),
    options.add_query_options,
)


@click.command()
@click.option("--reducer", help="The reducer, such as pca, lda, ist or mac.")
@click.option("--dim", type=click.IntRange(1), help="The reducer's number of dimensions.")
@_new_rows_options
def transform(
    store: Store,
    query: RunQuery,
    reducer: str | None,
    dim: int | None,
    features: int | None,
    **files: Any,
) -> None:
    """Apply a stored reducer to new rows, and write CSV.

    \b
    Example:
      reproduce transform --dataset wines --reducer ist --dim 2 new.csv --output reduced.csv
    """
    if not (features or (reducer and dim)):
        raise UsageError("give --reducer and --dim, or --features.")
    from reproduce.results.models import find_model
    from reproduce.tabular.new_samples import make_embedding_columns

    result = find_model(store, query, reducer, dim, max_features=features, needs_classifier=False)
    rows = _read_rows(result, **files)
    columns = make_embedding_columns(result, rows.X)
    _write_columns(result, format_reducer(result), rows, columns, **files)


@click.command()
@click.option("--reducer", help="The model's reducer. Default: the recommended model's.")
@click.option("--dim", type=click.IntRange(1), help="The model's number of dimensions.")
@click.option("--classifier", help="The model's classifier.")
@click.option("--probabilities", is_flag=True, help="Add the probability of each class.")
@click.option(
    "--threshold",
    type=float,
    metavar="P",
    help="Predict the positive class if its probability is at least P.",
)
@_new_rows_options
def predict(
    store: Store,
    query: RunQuery,
    reducer: str | None,
    dim: int | None,
    classifier: str | None,
    features: int | None,
    probabilities: bool,
    threshold: float | None,
    **files: Any,
) -> None:
    """Label new rows with a stored model, and write CSV.

    You can omit --dataset if the results hold only one data set. If INPUT has the label
    column, the metrics are printed to standard error.

    \b
    Examples:
      reproduce predict new.csv --output labelled.csv
      reproduce predict --dataset wines --reducer ist --dim 2 --classifier svm new.csv
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"--threshold is a probability from 0 to 1, not {threshold:g}.")
    from reproduce.reporting.summary_text import describe_decision_rule
    from reproduce.results.models import find_model
    from reproduce.tabular.new_samples import make_prediction_columns, predict_samples

    result = find_model(store, query, reducer, dim, classifier, max_features=features)
    rows = _read_rows(result, **files)
    predictions = predict_samples(result, rows.X, threshold)
    columns = make_prediction_columns(result, predictions, probabilities=probabilities)
    _write_columns(result, format_configuration(result), rows, columns, **files)
    if probabilities or threshold is not None:
        click.echo(f"Decision rule: {describe_decision_rule(result, threshold)}.", err=True)
    _print_metrics(result, rows, predictions)


def _read_rows(
    result: CVResult, *, source: Path, output: Path, force: bool, outliers: bool, **layout: Any
) -> "NewRows":
    """Return the rows of `source`, encoded for the model of `result`, after validating `output`.

    A distribution shift raises ReproduceError, unless `force` is set. `layout` has the fields of
    FileOptions. `outliers` is named only to keep it out of `layout`.
    """
    from reproduce.io.new_rows import read_new_rows
    from reproduce.results.models import get_input_schema, validate_missing_values

    schema = get_input_schema(result)
    validate_suffix(output, "CSV", [".csv", ".txt"])
    if output.exists():
        if any(path and output.samefile(path) for path in (source, layout["samples"])):
            raise UsageError("--output would overwrite the input. Choose another file.")
        validate_output_path(output, result.store)
    rows = read_new_rows(source, schema, FileOptions(**layout))
    validate_missing_values(result, schema, rows.X)
    if rows.warnings and not force:
        problem = f"the rows of {source} are unlike those that the model was trained on."
        remedy = "Correct the file or, to continue anyway, give --force."
        raise ReproduceError("\n  ".join([problem, *truncate_messages(rows.warnings), remedy]))
    return rows


def _write_columns(
    result: CVResult,
    model_name: str,
    rows: "NewRows",
    computed: dict[str, Sequence[object]],
    *,
    output: Path,
    outliers: bool,
    **_: Any,
) -> None:
    """Write the passthrough columns of `rows` and the `computed` columns to `output`.

    If `outliers` is set, add each row's distances. Messages and warnings go to standard error.
    """
    from reproduce.results.models import count_training_samples
    from reproduce.tabular.exports import join_columns, make_distance_columns, make_rerun_error
    from reproduce.tabular.model import iter_model_warnings
    from reproduce.tabular.new_samples import compute_distances, describe_outliers

    distances = compute_distances(result, rows.X) if rows.has_all_features else None
    if outliers and not rows.has_all_features:
        raise UsageError(
            "--outliers needs every feature of the training table, not only a signature's."
        )
    if outliers and not distances:
        raise make_rerun_error(result.run, "model for outliers")
    if outliers and distances:
        computed = computed | make_distance_columns(distances)
    run, columns = result.run, join_columns(rows.passthrough_columns, computed)
    options.write_output(output, render_columns(columns).encode())
    warnings = [*iter_model_warnings(result), *truncate_messages(rows.warnings)]
    messages = [
        f"Used {model_name}, from run {run.short_id} of {run.dataset} ({format_run_name(run)}).",
        *(f"Warning: {text}" for text in warnings),
        *rows.notes,
        *describe_formulas(columns),
    ]
    if distances and distances.is_outlier.any():
        messages.append(describe_outliers(rows.row_labels[distances.is_outlier]))
    if n_seen := count_training_samples(result, rows.X):
        messages.append(
            f"{n_seen:,} of these {rows.X.shape[0]:,} rows are among those that the model was "
            "fitted on. They look better separated than new rows will."
        )
    click.echo("\n".join(messages), err=True)


def _print_metrics(result: CVResult, rows: "NewRows", predictions: "NewPredictions") -> None:
    """Print the metrics of `predictions` to standard error, if any of `rows` has a label."""
    from reproduce.io.encoding import UNKNOWN_CLASS
    from reproduce.reporting.formats.markdown import render_table
    from reproduce.reporting.tables.metrics import make_metrics_table
    from reproduce.tabular.new_samples import score_predictions

    if n_unknown := int((rows.labels == UNKNOWN_CLASS).sum()):
        count = format_count(n_unknown, "row")
        click.echo(f"Not scored: {count} whose label is not a class of the model.", err=True)
    if n_scored := int((rows.labels >= 0).sum()):
        (error, low, high, *_), metrics = score_predictions(
            result, predictions, rows.labels, rows.groups
        )
        table = make_metrics_table("metrics", metrics, result.class_names)
        click.echo(
            f"{capitalize_first(METRIC_TITLES[result.run.metric])} on the input's "
            f"{format_count(n_scored, 'labelled row')}: {error:.1f}% "
            f"(95% CI {low:.1f} to {high:.1f}).\n\n{render_table(table, [])}",
            err=True,
            nl=False,
        )

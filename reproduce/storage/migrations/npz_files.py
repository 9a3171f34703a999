"""Migrations that need a record's arrays."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from reproduce.stats.estimates import Score
from reproduce.storage.arrays import Arrays, TaskArrays, deserialize_arrays, serialize_arrays
from reproduce.storage.records import Record, Repeat, Run


def migrate_task_arrays(
    arrays: Arrays, run: Run, repeat: Repeat, load_arrays: Callable[[str], Arrays]
) -> Arrays:
    arrays = _add_groups(arrays)
    if "trace" in repeat.metrics and "snapshots" not in arrays and repeat.transformer_keys:
        fitted = load_arrays(repeat.transformer_keys[-1])  # Format 1 stored the snapshots here.
        arrays |= {key: fitted[key] for key in fitted if key.startswith("snapshot")}
    if "classes" not in arrays:
        numbered = [f"class {code + 1}" for code in range(run.n_classes)]
        arrays["classes"] = np.array(run.schema.classes if run.schema else numbered)
    if "columns" in arrays and "column_classes" not in arrays:  # format 2
        arrays["column_means"] = arrays["column_weights"].mean(axis=0)
        arrays["importance_measure"] = np.str_("coefficient")  # type: ignore[assignment]
    return arrays


def compute_format1_scores(arrays: Arrays) -> dict[str, Score]:
    predictions = TaskArrays.from_arrays(_add_groups(arrays)).test
    return predictions.compute_scores(predictions.labels)


def _add_groups(arrays: Arrays) -> Arrays:
    """Return `arrays` with format 1's defaults: independent samples, in one outer fold."""
    indices = np.arange(len(arrays["labels"]))
    return {"units": indices, "rounds": np.zeros_like(indices)} | arrays


def migrate_steps(records: list[Record]) -> list[Record]:
    """Return the `records` of a pipeline in format 1 as steps of the current format.

    Format 1 divided the features outside the pipeline, and had a step that only standardized.
    """
    migrated, first = [], records[0]
    data = first.description.get("rows")
    if isinstance(data, dict) and (divisor := data.get("divide_by", 1)) != 1:
        npz = serialize_arrays({"divisor": np.array(float(divisor))})
        migrated.append(replace(first, method="divide", parameters={"by": divisor}, npz=npz))
    for record in records:
        if record.method == "scale":  # its mean is zero for sparse features
            parameters = {"with_mean": bool(deserialize_arrays(record.npz)["mean"].any())}
            scaler = "sklearn.preprocessing:StandardScaler"
            record = replace(record, estimator=scaler, parameters=parameters)
        migrated.append(record)
    return migrated

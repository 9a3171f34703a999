"""Migrations of the JSON files. Each takes a file's fields and its format version."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from msgspec import structs, to_builtins

from reproduce.config.loading import HOLDOUT, find_paper
from reproduce.io.schema import LabelType, Schema
from reproduce.model_selection.task import compute_fingerprint

Json: TypeAlias = dict[str, Any]
# The order by which a run selected its model, if its configurations do not record one.
_FIRST_COMPLEXITIES = {
    "none": 0,
    "logistic": 0,
    "svm": 1,
    "lda": 1,
    "pls": 2,
    "ist": 3,
    "sparse-ist": 4,
}
_CLIPPING_PREPROCESSOR = "reproduce.storage.migrations.clipping_preprocessor:ClippingPreprocessor"


def migrate_run(fields: Json, version: int) -> Json:
    if version < 2:
        run, paper = fields["run"], find_paper(fields["run"]["dataset"])
        identity = [run[key] for key in ("dataset", "digest", "protocol", "seed", "scaled")]
        fields = run | {
            "id": compute_fingerprint(identity),
            "experiment_name": paper.name if paper and run["protocol"] != HOLDOUT else HOLDOUT,
            "seeds": [run["seed"]],
            "started": fields["updated"],
            "finished": fields["updated"],
        }
    if version < 3:  # these runs selected the lowest loss, and had feature names but no schema
        fields = fields | {"prefers_simple": False}
        if fields.get("features"):
            classes = tuple(fields.get("classes", ()))
            schema = Schema.from_features(fields["features"], fields.get("categories"))
            schema = structs.replace(schema, classes=classes, label_type=_infer_label_type(classes))
            fields["schema"] = to_builtins(schema)
    return fields


def _infer_label_type(classes: Sequence[str]) -> LabelType:
    if set(classes) == {"False", "True"}:
        return "boolean"
    if all(name.removeprefix("-").isdecimal() and str(int(name)) == name for name in classes):
        return "integer"
    return "text"


def migrate_configuration(fields: Json, version: int, load_arrays: Callable[[str], Any]) -> Json:
    """Return a configuration's `fields`, migrated from the format `version`.

    Format 1 stored no scores, so they are computed from the predictions that `load_arrays` reads.
    """
    if "complexity" not in fields:
        names = [*fields["reducer"].split("+"), fields["classifier"]]
        fields = fields | {"complexity": sum(_FIRST_COMPLEXITIES.get(name, 5) for name in names)}
    if version >= 2:
        return fields
    from reproduce.storage.migrations.npz_files import compute_format1_scores

    return fields | {
        "chosen_on_test": list(fields["searched"]) if fields["chosen_on"] == "test" else [],
        "timed": any(repeat["settings"].get("mac.timed") for repeat in fields["repeats"]),
        "changed": " --degrees=" in fields["command"] and "ist" in fields["revisions"],
        "repeats": [
            repeat | {"scores": to_builtins(compute_format1_scores(load_arrays(repeat["score"])))}
            for repeat in fields["repeats"]
        ],
    }


def migrate_record(fields: Json, version: int) -> Json:
    task = fields["task"]
    if version < 2 and not task["classifier"]:
        step = task["chain"][-1]
        parameters = {k: v for k, v in step["settings"].items() if k == "n_components"}
        return fields | {"method": step["method"], "parameters": parameters}
    if version < 3 and fields.get("method") == "prepare":
        return fields | {"estimator": _CLIPPING_PREPROCESSOR}
    return fields

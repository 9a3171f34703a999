"""MAC against an SVM, scaling with the sample count, and the time of each estimator method."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.svm import SVC

from benchmarks.harness import (
    Measurement,
    TimedValue,
    measure_workload,
    print_comparison,
    print_header,
)
from benchmarks.inputs import load_split
from reproduce import IST, LVQ1, MAC, GaussianSVM
from reproduce.io.loading import load_user_data
from reproduce.options import TableOptions


def _prepare_methods(model: Any, *split_arguments: Any) -> Callable[[], TimedValue]:
    data = load_split(*split_arguments)

    def time_methods() -> TimedValue:
        seconds, outputs = {}, {}
        for method in "fit", "transform", "predict":
            if hasattr(model, method):
                start_time = time.perf_counter()
                arguments = (data.X, data.y) if method == "fit" else (data.X_test,)
                outputs[method] = getattr(model, method)(*arguments)
                seconds[method] = time.perf_counter() - start_time
        return TimedValue(
            sum(seconds.values()), seconds | {"error": data.compute_error(outputs["predict"])}
        )

    return time_methods


def _select_methods(measurement: Measurement, *methods: str) -> Measurement:
    seconds = sum(measurement.value[method] for method in methods)
    return Measurement(seconds, measurement.megabytes, measurement.value["error"])


def _make_mnist_mac() -> MAC:
    params = {"n_centers": 2500, "gamma_factor": 1.4, "alpha": 0.003, "n_stages": 1}
    return MAC(10, standardize=False, random_state=0, **params)


def benchmark_mac() -> None:
    print_header("MAC on 10,000 MNIST images: SVC(C=10)")
    setups = (
        partial(_prepare_methods, model, "mnist", "none", 0, 10_000)
        for model in (_make_mnist_mac(), SVC(C=10))
    )
    ours, baseline = map(measure_workload, setups)
    print_comparison(
        "fit and predict",
        _select_methods(ours, "fit", "predict"),
        _select_methods(baseline, "fit", "predict"),
    )
    print_comparison(
        "predict", _select_methods(ours, "predict"), _select_methods(baseline, "predict")
    )


def benchmark_ist_threads() -> None:
    print_header("IST(n_jobs=...).fit", "two threads", "one thread")
    inputs = {
        "Letter, 16,000 samples, 4 dimensions": (4, "letter", 16_000),
        "Letter, 160,000 samples, 4 dimensions": (4, "letter", 160_000),
        "MNIST, 50,000 samples, 2 dimensions": (2, "mnist", 50_000),
    }
    for title, (dim, name, n_samples) in inputs.items():
        models = (IST(dim, n_jobs=n_jobs, random_state=0) for n_jobs in (2, 1))
        setups = (partial(_prepare_methods, model, name, "none", 0, n_samples) for model in models)
        print_comparison(
            title, *(_select_methods(measure_workload(setup), "fit") for setup in setups)
        )


def _prepare_lvq_prediction(n_tiles: int) -> Callable[[], None]:
    data = load_split("letter")
    model, X = LVQ1(random_state=0).fit(data.X, data.y), np.tile(data.X, (n_tiles, 1))

    def predict_labels() -> None:
        model.predict(X)

    return predict_labels


def benchmark_sample_scaling() -> None:
    print_header("Scaling on Letter", "16,000 samples", "160,000 samples")
    for model in IST(4, random_state=0), MAC(4, random_state=0):
        setups = (
            partial(_prepare_methods, model, "letter", "none", 0, n_samples)
            for n_samples in (16_000, 160_000)
        )
        print_comparison(
            f"{type(model).__name__}(4).fit",
            *(_select_methods(measure_workload(setup), "fit") for setup in setups),
        )
    print_comparison(
        "LVQ1.predict",
        *(measure_workload(partial(_prepare_lvq_prediction, n_tiles)) for n_tiles in (1, 10)),
    )


def benchmark_estimator_methods() -> None:
    print("\n### Seconds for each method, with default hyperparameters\n")
    print(
        "| input | estimator | fit | transform | predict | peak MB | error |\n|---|---|"
        + "--:|" * 5
    )
    models = [IST(random_state=0), MAC(random_state=0), LVQ1(random_state=0), GaussianSVM()]
    inputs = {
        "iris": (("iris",), models),
        "digits": (("digits",), models),
        "Landsat, 12 random directions": (("landsat", "random", 12), models),
        "Fashion-MNIST, 10,000 samples": (("fashion", "none", 0, 10_000), models),
        "MNIST, 60,000 samples": (("mnist",), [models[0], _make_mnist_mac()]),
    }
    for title, (split_arguments, estimators) in inputs.items():
        for model in estimators:
            _, megabytes, times = measure_workload(
                partial(_prepare_methods, clone(model), *split_arguments)
            )
            time_cells = (
                f"{times[method]:.2g}" if method in times else "–"
                for method in ("fit", "transform", "predict")
            )
            cells = (
                title,
                type(model).__name__,
                *time_cells,
                f"{megabytes:.0f}",
                f"{times['error']:.2f}",
            )
            print(f"| {' | '.join(cells)} |", flush=True)


def _prepare_reader(is_ours: bool, path: Path) -> Callable[[], None]:
    def read_table() -> None:
        load_user_data(TableOptions(train=path, label="label")) if is_ours else pd.read_csv(path)

    return read_table


def benchmark_csv_reading() -> None:
    print_header("Reading a 200 MB CSV, with validation: pandas.read_csv alone")
    rng = np.random.RandomState(0)
    block = pd.DataFrame(rng.normal(size=(10_000, 50)).round(6)).add_prefix("x")
    block["label"] = rng.choice(list("abc"), len(block))
    header, body = block.to_csv(index=False).split("\n", 1)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "large.csv")
        with path.open("w") as file:
            file.writelines([header, "\n", *[body] * -(-200_000_000 // len(body))])
        print_comparison(
            "50 columns",
            *(
                measure_workload(partial(_prepare_reader, is_ours, path))
                for is_ours in (True, False)
            ),
        )

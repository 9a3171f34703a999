"""The Gaussian SVM against libsvm and scikit-learn-intelex."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.datasets import make_blobs
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from benchmarks.harness import (
    measure_fastest,
    measure_workload,
    print_comparison,
    print_header,
    print_total,
)
from benchmarks.inputs import Split, load_split
from reproduce import GaussianSVM
from reproduce.config.loading import load_builtin_experiments


def _make_model(library: str, multiclass: str, **params: Any) -> Any:
    if library == "ours":
        return GaussianSVM(multiclass=multiclass, **params)
    svc_class = SVC
    if library == "intelex":
        import sklearnex.svm

        svc_class = sklearnex.svm.SVC
    return svc_class(**params) if multiclass == "ovo" else OneVsRestClassifier(svc_class(**params))


def _prepare_sweep(
    library: str, split_arguments: tuple[str, str, int], sigmas: list[float]
) -> Callable[[], float]:
    data = load_split(*split_arguments)
    models = [_make_model(library, "ovr", C=100, gamma=sigma**-2) for sigma in sigmas]
    return lambda: min(
        data.compute_error(model.fit(data.X, data.y).predict(data.X_test)) for model in models
    )


def benchmark_letter() -> None:
    print_header("Gaussian SVM, one-vs-rest, on Letter: the faster of libsvm and intelex")
    pairs, libraries = [], ("libsvm", "intelex")
    for reducer in "pca", "lda":
        for dim in 1, 2, 3, 4, 6, 8:
            setup = partial(_prepare_sweep, split_arguments=("letter", reducer, dim), sigmas=[5])
            ours = measure_workload(partial(setup, "ours"))
            fastest_index, baseline = measure_fastest(
                *(partial(setup, library) for library in libraries)
            )
            print_comparison(f"{reducer.upper()} {dim}, {libraries[fastest_index]}", ours, baseline)
            pairs.append((ours, baseline))
    print_total(pairs)


def benchmark_sigma_sweep() -> None:
    print_header("The sweep over 12 values of σ: libsvm")
    pairs, sigmas = [], load_builtin_experiments()["ist"].experiment.settings["svm"]["sigma"]
    for name in "landsat", "phoneme":
        for reducer, dim in ("pca", 2), ("lda", 4), ("pca", 9), ("none", 0):
            setup = partial(_prepare_sweep, split_arguments=(name, reducer, dim), sigmas=sigmas)
            pairs.append(
                (
                    measure_workload(partial(setup, "ours")),
                    measure_workload(partial(setup, "libsvm")),
                )
            )
            print_comparison(
                f"{name}, {f'{reducer.upper()} {dim}' if dim else 'all features'}", *pairs[-1]
            )
    print_total(pairs)


def _prepare_defaults(
    library: str, multiclass: str, split_arguments: tuple[Any, ...]
) -> Callable[[], float]:
    data, model = load_split(*split_arguments), _make_model(library, multiclass)
    return lambda: data.compute_error(model.fit(data.X, data.y).predict(data.X_test))


def benchmark_defaults() -> None:
    print_header("GaussianSVM with default hyperparameters, fit and predict: SVC")
    inputs = {
        "iris": ("iris",),
        "breast cancer": ("breast_cancer",),
        "digits": ("digits",),
        "Landsat, 2 random directions": ("landsat", "random", 2),
        "Landsat, 12 random directions": ("landsat", "random", 12),
        "Fashion-MNIST, 2,000 samples": ("fashion", "none", 0, 2000),
    }
    for title, split_arguments in inputs.items():
        for multiclass in "ovo", "ovr":
            setups = (
                partial(_prepare_defaults, library, multiclass, split_arguments)
                for library in ("ours", "libsvm")
            )
            print_comparison(f"{title}, {multiclass}", *map(measure_workload, setups))


def _prepare_many_classes(
    library: str, samples_per_class: int, n_features: int
) -> Callable[[], float]:
    cluster_std = 0.8 * n_features**0.5
    X, y = make_blobs(
        500 * (samples_per_class + 1),
        n_features,
        centers=500,
        cluster_std=cluster_std,
        random_state=0,
    )
    data, model = Split(X[500:], y[500:], X[:500], y[:500]), _make_model(library, "ovo")
    return lambda: data.compute_error(model.fit(data.X, data.y).predict(data.X_test))


def benchmark_many_classes() -> None:
    print_header("GaussianSVM with 500 classes, fit and predict 500 samples: SVC")
    for shape in (4, 10), (10, 64), (40, 10):
        setups = (partial(_prepare_many_classes, library, *shape) for library in ("ours", "libsvm"))
        print_comparison(
            "{} samples per class, {} features".format(*shape), *map(measure_workload, setups)
        )

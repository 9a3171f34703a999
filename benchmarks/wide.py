"""Wide tables: embeddings against mixOmics, and feature signatures against SVM-RFE."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from reproduce import IST
from reproduce.preprocessing.preprocessor import Preprocessor

# IST's defaults were tuned on these tables, so the held-out tables are reported separately.
TUNING_TABLES = "ALLAML", "colon", "lung_small", "srbct", "tcga_mrna", "Yale"
SIGNATURE_SIZE = 20
METHODS = "PLS-DA", "IST", "sPLS-DA, 20", "IST, 20"


def compute_typical_error(errors) -> float:
    """Return the geometric mean of error + 2, minus 2, which no single table dominates."""
    return float(np.exp(np.mean(np.log(np.add(errors, 2)))) - 2)


def iter_tables(directory: Path):
    """Yield the name and the data frame of each CSV file. The class column is `label`."""
    for path in sorted(directory.glob("*.csv*")):
        yield path.name.partition(".")[0], pd.read_csv(path)


def _embed_with_ist(X, y, test_masks, max_features):
    """Return each split's embedding of all samples, and the median fit time in seconds."""
    embeddings, fit_times = [], []
    for is_test in test_masks:
        X_scaled = StandardScaler().fit(X[~is_test]).transform(X)
        start_time = time.perf_counter()
        model = IST(max_features=max_features, random_state=0).fit(X_scaled[~is_test], y[~is_test])
        fit_times.append(time.perf_counter() - start_time)
        embeddings.append(model.transform(X_scaled))
    return embeddings, np.median(fit_times)


def _embed_with_mixomics(X, y, test_masks):
    """Return the embeddings and the median fit time of PLS-DA, and those of sparse PLS-DA."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        X.tofile(directory / "X.bin")
        np.savetxt(directory / "y.txt", y, "%d")
        np.savetxt(directory / "test_masks.txt", test_masks, "%d")
        script_path = Path(__file__).with_name("mixomics.R")
        fit_times = subprocess.check_output(["Rscript", script_path, directory], text=True).split()
        shape = len(test_masks), -1, 2
        return [
            (np.fromfile(directory / f"{method}.bin").reshape(shape), float(seconds))
            for method, seconds in zip(("plsda", "splsda"), fit_times, strict=True)
        ]


def _compute_cv_error(embeddings, y, test_masks):
    classifier, n_misclassified = make_pipeline(StandardScaler(), SVC(C=3, gamma=0.5)), 0
    for embedding, is_test in zip(embeddings, test_masks, strict=True):
        classifier.fit(embedding[~is_test], y[~is_test])
        n_misclassified += np.sum(classifier.predict(embedding[is_test]) != y[is_test])
    return 100 * n_misclassified / test_masks.sum()


def benchmark_wide_tables(table_directory: Path, n_repeats: int = 4) -> None:
    print(f"\n### Error in % (ms per fit) at two dimensions, over {n_repeats} × 5 folds\n")
    print(f"| table | {' | '.join(METHODS)} |\n|---|--:|--:|--:|--:|")
    errors = {}
    for name, frame in iter_tables(table_directory):
        y, X = pd.factorize(frame.pop("label"))[0], np.ascontiguousarray(frame, float)
        splitter = RepeatedStratifiedKFold(n_splits=5, n_repeats=n_repeats, random_state=0)
        test_masks = np.array(
            [np.isin(np.arange(len(y)), test) for _, test in splitter.split(X, y)]
        )
        plsda, sparse_plsda = _embed_with_mixomics(X, y, test_masks)
        ist, sparse_ist = (_embed_with_ist(X, y, test_masks, size) for size in (None, 20))
        results = plsda, ist, sparse_plsda, sparse_ist
        errors[name] = [_compute_cv_error(embeddings, y, test_masks) for embeddings, _ in results]
        cells = (
            f"{error:.1f} ({1000 * seconds:.0f})"
            for error, (_, seconds) in zip(errors[name], results, strict=True)
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for title, names in _list_subsets(errors).items():
        method_errors = np.transpose([errors[name] for name in names])
        cells = (f"{error:.1f}" for error in map(compute_typical_error, method_errors))
        print(f"| typical, {title} | {' | '.join(cells)} |")


def _list_subsets(names):
    subsets = {
        "tuning tables": [name for name in names if name in TUNING_TABLES],
        "held-out tables": [name for name in names if name not in TUNING_TABLES],
        "all": list(names),
    }
    return {title: subset for title, subset in subsets.items() if subset}


def _fit_ist_signature(X, y):
    model = IST(y.max(), max_features=SIGNATURE_SIZE, random_state=0).fit(X, y)
    return model, model.get_support(indices=True)


def _fit_svm_rfe(X, y):
    """Eliminate in two stages, as RFE's steps have one size and the last ones matter most."""
    model = make_pipeline(
        RFE(SVC(kernel="linear"), n_features_to_select=min(200, X.shape[1]), step=0.1),
        RFE(SVC(kernel="linear"), n_features_to_select=SIGNATURE_SIZE, step=10),
        LogisticRegression(max_iter=1000),
    ).fit(X, y)
    return model, model[0].get_support(indices=True)[model[1].get_support()]


def compute_stability(selections, n_features):
    """Return Nogueira's index: 1 if every selection is the same, and 0 if they are random."""
    masks = np.array([np.isin(np.arange(n_features), selected) for selected in selections])
    return 1 - masks.var(axis=0, ddof=1).mean() / (masks.mean() * (1 - masks.mean()))


def split_table(frame, n_repeats):
    """Return the preprocessed training and test samples of each split, with their labels."""
    y, X = pd.factorize(frame.label)[0], np.ascontiguousarray(frame.drop(columns="label"), float)
    splitter = RepeatedStratifiedKFold(n_splits=5, n_repeats=n_repeats, random_state=0)
    splits = []
    for train, test in splitter.split(X, y):
        transformed = Preprocessor().fit(X[train]).transform(X)
        splits.append((transformed[train], y[train], transformed[test], y[test]))
    return splits


def score_signature(fit_signature, splits):
    """Return the error in %, the median milliseconds of a fit, and the stability."""
    errors, fit_times, selections = [], [], []
    for X, y, X_test, y_test in splits:
        start_time = time.perf_counter()
        model, selected = fit_signature(X, y)
        fit_times.append(1000 * (time.perf_counter() - start_time))
        errors += list(model.predict(X_test) != y_test)
        selections.append(selected)
    return 100 * np.mean(errors), np.median(fit_times), compute_stability(selections, X.shape[1])


def benchmark_signature(table_directory: Path, n_repeats: int = 4) -> None:
    print(f"\n### A signature of {SIGNATURE_SIZE} features, over {n_repeats} × 5 folds\n")
    print("| table | IST | ms | stability | SVM-RFE | ms | stability |\n|---|" + "--:|" * 6)
    row_format, scores = "| {} " + "| {:.1f} | {:.0f} | {:.2f} " * 2 + "|", {}
    for name, frame in iter_tables(table_directory):
        splits = split_table(frame, n_repeats)
        scores[name] = np.ravel(
            [score_signature(f, splits) for f in (_fit_ist_signature, _fit_svm_rfe)]
        )
        print(row_format.format(name, *scores[name]), flush=True)
    for title, names in _list_subsets(scores).items():
        columns = np.transpose([scores[name] for name in names])
        means = columns.mean(axis=1)
        means[::3] = list(map(compute_typical_error, columns[::3]))
        print(row_format.format(f"typical; mean, {title}", *means))

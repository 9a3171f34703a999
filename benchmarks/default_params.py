"""Test error with default hyperparameters, on data sets that were not used to tune them."""

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.svm import SVC

from benchmarks.inputs import load_split
from reproduce import IST
from reproduce.stats.estimates import compute_wilson_interval


def benchmark_default_params() -> None:
    print("\n### Test error (%) and its 95% CI at 2 dimensions, scored by SVC()\n")
    print("| data | IST | NCA | LDA |\n|---|--:|--:|--:|")
    for name, n_samples in (
        ("digits", None),
        ("wine", None),
        ("breast_cancer", None),
        ("fashion", 5000),
    ):
        data, cells = load_split(name, n_samples=n_samples), [name]
        reducers = (
            IST(random_state=0),
            NeighborhoodComponentsAnalysis(2, random_state=0),
            LinearDiscriminantAnalysis(n_components=min(2, data.y.max())),
        )
        for reducer in reducers:
            svm = SVC().fit(reducer.fit_transform(data.X, data.y), data.y)
            error = data.compute_error(svm.predict(reducer.transform(data.X_test)))
            low, high = compute_wilson_interval(error, len(data.y_test))
            cells.append(f"{error:.1f} ({low:.1f}–{high:.1f})")
        print(f"| {' | '.join(cells)} |", flush=True)

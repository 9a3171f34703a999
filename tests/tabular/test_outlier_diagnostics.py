"""Outlier diagnostics, VIP and class means, against scikit-learn and pandas."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA

import reproduce
from reproduce.errors import ReproduceWarning
from reproduce.preprocessing.preprocessor import Preprocessor
from reproduce.stats.outliers import OutlierModel

OPTIONS = {"reducers": "none", "classifiers": "logistic", "set": {"logistic.C": 1}}
pytestmark = pytest.mark.usefixtures("cli")


def make_frame(n_samples=60, n_features=150, n_classes=3, seed=0):
    """Return features with three latent factors, one of which follows the class."""
    rng, labels = np.random.RandomState(seed), np.arange(n_samples) % n_classes
    factors = rng.normal(size=(n_samples, 3)) + np.eye(3)[labels]
    loadings = np.random.RandomState(9).normal(size=(3, n_features))
    X = factors @ loadings + rng.normal(size=(n_samples, n_features))
    names = [f"s{index}" for index in range(n_samples)]
    return pd.DataFrame(X).add_prefix("g").assign(name=names, kind=labels)


def run_frame(frame, **options):
    return reproduce.run(frame, label="kind", permutations=0, quiet=True, **OPTIONS | options)


def test_distances_and_limits_match_scikit_learn():
    frame = make_frame()
    result = run_frame(frame)
    rows, X = result.rows, frame.filter(like="g").to_numpy()
    for fold in range(1, 6):
        is_test = (rows.fold == fold).to_numpy()
        preprocessor = Preprocessor().fit(X[~is_test])
        pca = PCA(5, svd_solver="full").fit(preprocessor.transform(X[~is_test]))
        scores = pca.transform(X_test := preprocessor.transform(X[is_test]))
        t2 = (scores**2 / pca.explained_variance_).sum(axis=1)
        q_residual = ((X_test - pca.inverse_transform(scores)) ** 2).sum(axis=1)
        np.testing.assert_allclose(rows[is_test][["t2", "q_residual"]].T, [t2, q_residual], 1e-5)
    roots = np.cbrt(rows.q_residual)
    limit = stats.norm.ppf(0.999, roots.median(), stats.median_abs_deviation(roots, scale="normal"))
    assert result.summary.distances.q_limit == pytest.approx(limit**3, rel=1e-4)


def test_sparse_samples_have_the_distances_of_dense_ones():
    X = sparse.random(20, 30, 0.3, "csr", random_state=0)
    pca = PCA(3).fit(X.toarray())
    model = OutlierModel(pca.mean_, pca.components_, pca.explained_variance_)
    np.testing.assert_allclose(*(model.compute_distances(M)[:2] for M in (X, X.toarray())))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_vip_and_class_means_match_scikit_learn_and_pandas(n_classes):
    frame = make_frame(n_features=20, n_classes=n_classes)
    X = frame.filter(like="g").abs()
    X.iloc[0, 0] = 0
    columns = (
        run_frame(frame.assign(**X), normalize="total").columns.set_index("column").loc[list(X)]
    )
    proportions = X.div(X.sum(axis=1), axis=0)
    pls = PLSRegression(2, scale=False, tol=1e-14, max_iter=10_000)
    pls.fit(Preprocessor().fit_transform(proportions), pd.get_dummies(frame.kind, dtype=float))
    explained = (pls.x_scores_**2).sum(axis=0) * (pls.y_loadings_**2).sum(axis=0)
    vip = np.sqrt(20 * pls.x_weights_**2 @ explained / explained.sum())
    np.testing.assert_allclose(columns.vip, vip, rtol=1e-4)
    means = proportions.groupby(frame.kind).mean().T
    np.testing.assert_allclose(columns.filter(like="mean_"), means, rtol=1e-5)


def test_failed_samples_are_named_and_kept_although_they_are_alike():
    frame = make_frame()
    frame.iloc[[7, 20, 33], :150] += 5 * np.random.RandomState(1).normal(size=150)
    result = run_frame(frame)
    assert result.summary.outliers == ("s7", "s20", "s33") and "s7, s20, s33" in str(result)
    assert result.rows.name[result.rows.outlier].tolist() == ["s7", "s20", "s33"]
    assert result.rows.predicted.notna().all() and "Hubert" in result.methods
    assert run_frame(frame, drop="name").summary.outliers == ("row 8", "row 21", "row 34")


def test_new_samples_are_checked_by_the_same_model(cli):
    train, new = make_frame(), make_frame(100, seed=1)
    X = train.filter(like="g")
    new.iloc[0, :150] = X.min()
    new.iloc[1, :150] = np.random.RandomState(2).normal(X.mean(), X.std())
    new.to_csv("new.csv", index=False)
    model = run_frame(train).model
    invocation = cli("predict", "--outliers", "new.csv")
    rows = pd.read_csv(io.StringIO(invocation.stdout))
    assert list(rows)[-3:] == ["t2", "q_residual", "outlier"]
    assert rows.outlier[:2].all() and rows.outlier[2:].mean() <= 0.05
    assert "Outliers by their distance" in invocation.stderr and "rows (2, 3" in invocation.stderr
    assert "outlier" not in cli("predict", "new.csv").stdout
    with pytest.warns(
        ReproduceWarning, match=r"PCA model of the training samples: 2 rows \(0, 1\)"
    ):
        model.predict(new[:2])
    tested = run_frame(train, test=new).rows
    np.testing.assert_allclose(tested.q_residual, rows.q_residual, rtol=1e-5)


@pytest.mark.parametrize(
    "columns", [["number"], ["colour"], ["colour", "site"], ["number", "colour", "constant"]]
)
def test_narrow_and_discrete_tables_have_few_outliers(columns):
    rng = np.random.RandomState(0)
    values = {
        "number": rng.normal(size=100),
        "colour": rng.choice(list("aaab"), 100),
        "constant": 1,
    }
    values["site"] = rng.choice(list("xyz"), 100)
    frame = pd.DataFrame(values)[columns].assign(kind=np.arange(100) % 2)
    assert len(run_frame(frame, folds="random").summary.outliers) <= 5

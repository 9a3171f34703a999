"""Where a score plot puts the samples, which plot is first, and the signs of its axes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

import reproduce
from reproduce.reducers.linear import PLS

pytestmark = pytest.mark.usefixtures("cli")  # for its empty directory and serial executor


def make_frame(n_classes=2, n_features=20, separation=2.0):
    """Return 60 samples, where the feature `f{k}` is higher in the class `c{k}`."""
    rng = np.random.RandomState(0)
    codes = rng.permutation(60) % n_classes
    X = rng.normal(size=(60, n_features)) + separation * np.eye(n_features)[codes]
    return pd.DataFrame(X).add_prefix("f").assign(kind=[f"c{code}" for code in codes])


def run_frame(frame, reducers, **options):
    defaults = {"dims": 2, "classifiers": "logistic", "no_scale": True, "permutations": 0}
    return reproduce.run(frame, label="kind", reducers=reducers, **defaults | options)


def draw_scores(result, reducer=None):
    return result.plot(Figure().subplots(), reducer=reducer)


def count_crosses(axes):
    """A circle's path has 26 vertices, and that of a cross has fewer."""
    return sum(len(path.vertices) < 26 for path in axes.collections[0].get_paths())


def test_alignment_preserves_the_distances_within_each_fold():
    frame = make_frame(n_classes=4)
    rows, X = run_frame(frame, "pls").rows, frame.drop(columns="kind").to_numpy()
    for fold in range(1, 6):
        is_test = (rows.fold == fold).to_numpy()
        scores = PLS(2).fit(X[~is_test], frame.kind[~is_test]).transform(X[is_test])
        np.testing.assert_allclose(pdist(rows.loc[is_test, ["x", "y"]]), pdist(scores), atol=1e-4)


def test_pca_is_fitted_on_all_samples_and_shows_an_outlier_at_its_score():
    frame = make_frame(n_features=400)
    frame.iloc[7, :-1] *= 5
    axes = draw_scores(run_frame(frame, "pca", dims=[1, 2]))
    expected = PCA(2, svd_solver="full").fit_transform(frame.drop(columns="kind"))
    assert abs(expected[7, 0]) > 80
    plotted = np.asarray(axes.collections[0].get_offsets())
    np.testing.assert_allclose(np.sort(abs(plotted), 0), np.sort(abs(expected), 0), atol=1e-3)
    assert "out-of-fold" not in axes.get_title()


def test_pca_after_a_supervised_reducer_is_plotted_out_of_fold():
    axes = draw_scores(run_frame(make_frame(), "pls+pca"))
    assert "out-of-fold" in axes.get_title()


def test_recommended_reducer_is_first_and_only_its_plot_marks_errors():
    frame = make_frame(n_classes=3, n_features=4, separation=3)
    frame["f3"] *= 30  # so that the principal components, and the unreduced model, are poor
    result = run_frame(frame, "lda,pca,pls,posterior", classifiers="svm", set="svm.C=1")
    assert draw_scores(result).get_title().startswith("LDA")
    [error] = result.table.query("reducer == 'lda'").error
    assert count_crosses(draw_scores(result)) == round(float(error) * 60 / 100) > 0
    for reducer in "pca", "pls", "posterior":
        assert count_crosses(draw_scores(result, reducer)) == 0


def test_pls_is_first_if_the_recommended_model_has_no_reducer():
    result = run_frame(make_frame(n_classes=6, n_features=6, separation=4), "pca,pls,posterior")
    assert result.model.steps[-2][0] == "prepare"
    axes = draw_scores(result)
    assert axes.get_title().startswith("PLS-DA") and count_crosses(axes) == 0


def test_posterior_map_runs_only_on_request():
    frame = make_frame(n_features=60)
    assert "posterior" not in repr(reproduce.run(frame, label="kind", dry_run=True))
    assert "posterior" in repr(run_frame(frame, "posterior", dry_run=True))


def test_experiment_file_chooses_the_first_plot_of_an_unreduced_recommendation():
    Path("mine.toml").write_text(
        'title = "Mine"\nrecommend = true\npicture = "posterior"\n'
        '[[blocks]]\nreducers = ["none", "pca"]\nclassifiers = ["logistic"]\n'
        '[[blocks]]\nreducers = ["posterior"]\nclassifiers = ["logistic"]\napart = "For plots."\n'
    )
    frame = make_frame(n_classes=6, n_features=6, separation=4)
    result = run_frame(frame, None, experiment="mine.toml")
    assert draw_scores(result).get_title().startswith("Posterior map")


@pytest.mark.parametrize("reducer", ["lda", "pca", "pls", "none"])
@pytest.mark.parametrize(("positive", "marker"), [("c0", "f0"), ("c1", "f1")])
@pytest.mark.slow
def test_positive_loading_favours_the_positive_class(reducer, positive, marker):
    Path("mine.toml").write_text(  # with one configuration, so that it is the recommended one
        'title = "Mine"\nrecommend = true\n'
        f'[[blocks]]\nreducers = ["{reducer}"]\nclassifiers = ["logistic"]\n'
    )
    frame = make_frame(n_features=6, separation=2.5)
    result = run_frame(frame, None, experiment="mine.toml", dims=1, positive=positive)
    loadings = result.columns.set_index("column").loading_1
    assert loadings.idxmax() == marker and loadings[marker] > 0

    axes = result.plot_loadings(Figure().subplots())
    names = [label.get_text() for label in axes.get_yticklabels()]
    np.testing.assert_allclose(axes.containers[0].datavalues, loadings[names], rtol=1e-5)
    if reducer == "none":
        assert axes.get_legend().get_texts()[0].get_text() == f"for {positive}"
    else:
        assert np.corrcoef(result.rows.x, frame.kind == positive)[0, 1] > 0.7
        plotted = draw_scores(result).collections[0].get_offsets()[:, 0]
        np.testing.assert_allclose(np.sort(plotted), np.sort(result.rows.x), atol=1e-5)

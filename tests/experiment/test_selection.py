"""Model selection on results in the current format, with specified validation and test errors."""

import numpy as np
import pytest
from msgspec.structs import replace
from stored_results import StoredRun

from reproduce.methods.registry import METHODS
from reproduce.results.loading import load_results
from reproduce.results.selection import find_candidates, select_model
from reproduce.stats.predictions import Predictions
from reproduce.storage.arrays import TaskArrays, serialize_arrays
from reproduce.storage.records import DONE, Configuration, Provenance, Record, Repeat

N_SAMPLES = 200  # in two outer folds of 100
pytestmark = pytest.mark.usefixtures("cli")


def make_predictions(error_indices):
    indices = np.arange(N_SAMPLES)
    labels = indices % 2
    predicted = np.array([labels ^ np.isin(indices, list(error_indices))])
    return Predictions(
        predicted=predicted, labels=labels, groups=indices, outer_folds=indices // 100
    )


def store_candidates(validation_errors, test_errors=None, brier_scores=None, **run_fields):
    """Store an SVM result for each (reducer, dim), and return the candidates that load."""
    stored = StoredRun("trees")
    run, store = replace(stored.run, **run_fields), stored.store
    store.save_run(run)
    provenance = Provenance(versions={}, platform="", created="")
    for (reducer, dim), errors in validation_errors.items():
        test = make_predictions((test_errors or {}).get((reducer, dim), []))
        arrays = TaskArrays(test=test, validation=make_predictions(errors))
        arrays.brier_scores = np.array((brier_scores or {}).get((reducer, dim), []))
        npz = serialize_arrays(arrays.to_arrays())
        key = f"{reducer}{dim}"
        store.save_record(Record(key=key, description={}, provenance=provenance, npz=npz), True)
        scores = test.compute_scores(test.labels)
        repeat = Repeat(scores=scores, params={}, metrics={}, score=key, model_keys=(key,))
        identity = {"reducer": reducer, "dim": dim, "classifier": "svm", "command": ""}
        identity["complexity"] = METHODS[reducer].complexity
        store.save_configuration(run, Configuration(**identity, status=DONE, repeats=(repeat,)))
    return find_candidates(load_results(store, *store.load_runs()))


def list_reducer_dims(*results):
    return [(result.reducer, result.dim) for result in results]


# LDA has one error more than MAC, on other samples: a difference far below its standard error.
NEARLY_TIED_ERRORS = {("mac", 2): range(10), ("lda", 2): range(10, 21)}


def test_the_least_complex_candidate_within_one_standard_error_is_selected():
    selection = select_model(store_candidates(NEARLY_TIED_ERRORS))
    assert list_reducer_dims(selection.best) == [("lda", 2)]
    assert list_reducer_dims(*selection.equivalent) == [("mac", 2), ("lda", 2)]


def test_a_complex_candidate_is_selected_beyond_one_standard_error():
    selection = select_model(store_candidates(NEARLY_TIED_ERRORS | {("lda", 2): range(40)}))
    assert (
        list_reducer_dims(selection.best)
        == list_reducer_dims(*selection.equivalent)
        == [("mac", 2)]
    )


def test_the_minimum_is_selected_without_the_one_standard_error_rule():
    errors = {("pca", 1): range(40), ("pca", 2): range(10, 21), ("pca", 3): range(10)}
    selection = select_model(store_candidates(errors, one_standard_error_rule=False))
    assert (selection.best.dim, selection.smallest.dim) == (3, 2)
    assert select_model(store_candidates(errors)).best.dim == 2


def test_brier_scores_select_if_every_candidate_has_them():
    scores = {("mac", 2): np.full(N_SAMPLES, 4.0), ("lda", 2): np.full(N_SAMPLES, 5.0)}
    selection = select_model(store_candidates(NEARLY_TIED_ERRORS, brier_scores=scores))
    assert list_reducer_dims(selection.best, *selection.fold_best) == [("mac", 2)] * 3
    del scores["lda", 2]
    selection = select_model(store_candidates(NEARLY_TIED_ERRORS, brier_scores=scores))
    assert list_reducer_dims(selection.best) == [("lda", 2)]


def test_test_errors_do_not_influence_the_selection():
    selection = select_model(store_candidates(NEARLY_TIED_ERRORS, {("lda", 2): range(N_SAMPLES)}))
    assert list_reducer_dims(selection.best) == [("lda", 2)]
    assert selection.predictions[0].compute_losses("error").mean == 100


def test_each_outer_fold_is_predicted_by_the_candidate_that_its_inner_splits_select():
    validation_errors = {("lda", 2): range(100, 140), ("mac", 2): range(40)}
    test_errors = {("lda", 2): [0, 100, 101], ("mac", 2): [1, 2, 102]}
    selection = select_model(store_candidates(validation_errors, test_errors))
    assert list_reducer_dims(*selection.fold_best) == [("lda", 2), ("mac", 2)]
    losses = selection.predictions[0].compute_losses("error")
    assert np.flatnonzero(losses.values).tolist() == [0, 102]


@pytest.mark.slow
def test_a_reducer_that_is_set_apart_is_a_candidate_only_without_others():
    assert list_reducer_dims(*store_candidates({("posterior", 2): []})) == [("posterior", 2)]
    assert list_reducer_dims(*store_candidates({("lda", 2): range(90)})) == [("lda", 2)]

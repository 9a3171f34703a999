import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from user_files import load_table, make_labelled_frame, write_file

from reproduce.errors import ReproduceError
from reproduce.io.schema import Schema
from reproduce.preprocessing.encoder import ColumnEncoder
from reproduce.preprocessing.preprocessor import Preprocessor
from reproduce.preprocessing.scaling import Tfidf
from reproduce.tabular.pipeline import StoredTransformer


@pytest.fixture
def X():
    return np.random.RandomState(0).normal(size=(90, 3)) * [1, 1e-6, 1e4] + [0, 0, 5]


@pytest.fixture
def X_mixed(X):
    X[:, 1] = np.arange(90) % 4
    X[::7, :2] = np.nan
    X[5, 2] = 1e9
    return X


def compute_cv_error(frame):
    data = load_table(frame)
    pipeline = make_pipeline(Preprocessor(), SVC())
    return 100 * (1 - cross_val_score(pipeline, data.X_train, data.y_train).mean())


def test_tails_are_compressed_before_standardising(X):
    X[::3, 0], X[1::9, 1] = np.median(X[:60, 0]), np.nan
    median = np.nanmedian(X[:60], axis=0)
    distance = [np.median(column[column > 0]) for column in np.abs(X[:60] - median).T]
    compressed = np.arcsinh((X - median) / (2 * np.array(distance)))
    expected = np.nan_to_num(StandardScaler().fit(compressed[:60]).transform(compressed))
    fitted = Preprocessor().fit(X[:60])
    np.testing.assert_allclose(fitted.transform(X)[:, [0, 1, 3]], expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_transform_is_strictly_increasing(seed):
    column = np.sort(np.random.RandomState(seed).standard_cauchy((200, 1)) ** 3, axis=0)
    assert (np.diff(Preprocessor().fit(column[50:150]).transform(column), axis=0) > 0).all()


def test_mean_imputation_and_missing_indicator_match_simple_imputer(X):
    X[::4, 0] = X[80, 1] = np.nan
    expected = SimpleImputer(add_indicator=True).fit(X[:60]).transform(X)[:, [0, 3, 1, 2]]
    np.testing.assert_allclose(Preprocessor(standardise=False).fit(X[:60]).transform(X), expected)


@pytest.mark.parametrize("values", [[0], [-9999], [99], [-1, 999]])
def test_isolated_value_has_an_indicator_apart_from_the_missing_indicator(values):
    X = np.random.RandomState(0).normal(25, 1, (60, 2))
    X[:12, 0], X[12:16, 0] = np.resize(values, 12), np.nan
    fitted = Preprocessor().fit(X)
    names = StoredTransformer(fitted, Schema.from_features("ab")).get_feature_names_out()
    assert names.tolist() == ["a", *(f"a={value}" for value in values), "a=missing", "b"]
    actual, is_isolated = fitted.transform(X), X[:, :1] == values
    np.testing.assert_array_equal(actual[:, 1:-1] > 0, np.c_[is_isolated, np.isnan(X[:, 0])])
    X[:12, 0] = np.nan
    np.testing.assert_allclose(actual[:, 0], Preprocessor().fit_transform(X)[:, 0])


def test_counts_and_binary_features_have_no_value_indicator():
    rng = np.random.RandomState(0)
    X = np.hstack([rng.negative_binomial(0.1, 0.05, (40, 300)), 99 * rng.randint(2, size=(40, 5))])
    assert Preprocessor().fit_transform(X).shape == X.shape


def test_one_hot_columns_and_their_sources(X_mixed):
    unscaled = Preprocessor([1], standardise=False).fit(X_mixed)
    assert unscaled.sources_.tolist() == [0, 0, 1, 1, 1, 1, 1, 2]
    assert unscaled.category_codes_.tolist() == [-1, -2, 0, 1, 2, 3, -2, -1]
    expected = OneHotEncoder(sparse_output=False).fit_transform(X_mixed[:, [1]])
    np.testing.assert_array_equal(unscaled.transform(X_mixed)[:, 2:7], expected)
    assert unscaled.transform([[0, 17, 0]])[0, 2:7].tolist() == [0] * 5
    assert Preprocessor([1]).fit_transform(X_mixed)[:, 2:7].var(axis=0).sum() == pytest.approx(1)


def test_only_very_rare_categories_are_not_one_hot_encoded():
    codes = np.concatenate([np.arange(500), np.repeat(np.arange(400, 500), 10)])[:, None]
    assert Preprocessor([0]).fit(codes).category_codes_.tolist() == list(range(400, 500))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("standardise", [True, False])
def test_constant_and_empty_columns_stay_as_zeros(standardise):
    X = np.tile([[0.3, np.nan, np.nan, 2, 1], [0.3 + 1e-15, np.nan, np.nan, 2, 3]], (5, 1))
    fitted = Preprocessor([2, 3], standardise).fit(X)
    assert fitted.transform([[9, 9, 0, 1, 2]]).tolist() == [[0] * 6 + [0 if standardise else 2]]


def test_sentinel_row_and_rounding_noise_do_not_raise_the_error():
    clean = compute_cv_error(make_labelled_frame())
    sentinel = make_labelled_frame()
    sentinel.iloc[7, :4] = -9999
    assert clean < 8
    assert compute_cv_error(sentinel) < clean + 3
    noise = 0.3 + 1e-15 * np.random.RandomState(0).randint(0, 3, 150)
    assert compute_cv_error(make_labelled_frame().assign(total=noise)) == clean


def test_row_numbers_of_a_sorted_table_do_not_leak_the_class():
    noise = make_labelled_frame().assign(kind=np.repeat(["a", "b", "c"], 50), Id=range(1, 151))
    assert compute_cv_error(noise) > 55


def test_sparse_rows_stay_sparse():
    X = sparse.random(40, 9, density=0.2, format="csr", random_state=0) * -3
    fitted = Preprocessor().fit(X[:20])
    expected = MaxAbsScaler().fit(X[:20]).transform(X).toarray()
    for rows in X, X.toarray():
        assert fitted.transform(rows).format == "csr"
        np.testing.assert_allclose(fitted.transform(rows).toarray(), expected)
    dense = Preprocessor().fit(X.toarray())
    np.testing.assert_array_equal(dense.transform(X), dense.transform(X.toarray()))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_fitted_attributes_hold_all_the_state(is_sparse, X_mixed):
    X = sparse.csr_matrix(np.nan_to_num(X_mixed)) if is_sparse else X_mixed
    before = X.copy()
    fitted = Preprocessor(() if is_sparse else (1,)).fit(X)
    rebuilt = clone(fitted)
    for name, value in vars(fitted).items():
        if name.endswith("_") and not name.startswith("_"):
            array = np.array(value)
            assert array.dtype.kind in "biuf"
            setattr(rebuilt, name, array if array.ndim else array.item())
    assert abs(rebuilt.transform(X) - fitted.transform(X)).max() == 0
    np.testing.assert_array_equal(*(A.toarray() if is_sparse else A for A in (X, before)))


def test_pipeline_takes_raw_columns_without_fitting_the_encoder():
    frame = make_labelled_frame().assign(soil=["clay", "sand", None] * 50, id=range(150))
    data = load_table(frame)
    preprocessor = Preprocessor([4]).fit(data.X_train)
    encoder = ColumnEncoder(data.schema)
    raw = pd.read_csv(write_file(frame))
    np.testing.assert_array_equal(make_pipeline(encoder).transform(raw), data.X_train)
    expected = preprocessor.transform(data.X_train)
    np.testing.assert_array_equal(make_pipeline(encoder, preprocessor).transform(raw), expected)


@pytest.mark.parametrize(("categorical", "message"), [([3], "X has 3"), ([0], "indices from 0")])
def test_invalid_categorical_indices_are_rejected(categorical, message, X):
    with pytest.raises(ValueError, match=message):
        Preprocessor(categorical).fit(X)


def test_scikit_learn_conventions():
    check_estimator(Preprocessor(), on_skip=None)


@pytest.mark.parametrize("binary", [False, True])
def test_tfidf_equals_scikit_learns(binary):
    posts = ["ash ash elm", "elm oak oak oak", "ash oak yew", "elm elm"]
    expected = TfidfVectorizer(min_df=2, binary=binary).fit_transform(posts)
    actual = Tfidf(min_df=2, binary=binary).fit_transform(CountVectorizer().fit_transform(posts))
    np.testing.assert_allclose(actual.toarray(), expected.toarray())


@pytest.mark.parametrize("normalize", ["total", "clr"])
def test_normalization_is_within_samples_and_skips_categories(normalize):
    X = np.array([[1, 3, 0, 4.0], [10, 30, 1, 40], [2, 0, 1, 6], [np.nan, 1, 0, 1]])
    preprocessor = Preprocessor(categorical=[2], standardise=False, normalize=normalize).fit(X)
    actual = preprocessor.transform(X)[:, preprocessor.category_codes_ == -1]
    numbers = X[:3, [0, 1, 3]]
    if normalize == "total":
        expected = numbers / numbers.sum(axis=1, keepdims=True)
    else:
        numbers[2, 1] = 0.65 * 2
        expected = np.log(numbers / gmean(numbers, axis=1)[:, None])
    np.testing.assert_allclose(actual[:3], expected, atol=1e-12)
    assert np.isfinite(actual).all()
    with pytest.raises(ReproduceError, match="negative"):
        preprocessor.transform(-X)


def test_total_normalization_keeps_sparse_input_sparse():
    X = sparse.csr_matrix([[1.0, 3, 0], [0, 0, 0], [0, 2, 2]])
    actual = Preprocessor(standardise=False, normalize="total").fit_transform(X)
    assert actual.toarray().tolist() == [[0.25, 0.75, 0], [0, 0, 0], [0, 0.5, 0.5]]

"""`reproduce.run`: the command's options and stored results, for a data frame."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import cross_val_score
from user_files import make_labelled_frame

import reproduce
from reproduce.errors import UsageError
from reproduce.experiment.request import Request

FAST_OPTIONS = {"reducers": ["pca", "lda"], "dims": [2], "classifiers": "nn"}


@pytest.fixture
def frame():
    frame = make_labelled_frame().assign(
        soil=["wet", "dry", None] * 25 + ["dry"] * 75, id=range(150)
    )
    frame.loc[4, "f1"] = np.nan
    return frame.set_axis(range(1000, 1150))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frame_and_csv_file_give_identical_results(cli, frame, library):
    frame.to_csv("my.csv", index=False)
    options = "--reducers", "pca,lda", "--dims", 2, "--classifiers", "nn"
    invocation = cli(
        "run", "--train", "my.csv", "--label", "kind", *options, "--set", "lda.shrinkage=0,0.5"
    )
    library_frame = pytest.importorskip(library).read_csv("my.csv")
    result = reproduce.run(
        library_frame, label="kind", name="my", set={"lda.shrinkage": [0, 0.5]}, **FAST_OPTIONS
    )
    assert (result.n_missing, result.failures) == (0, [])
    assert repr(result) == invocation.stdout.strip()
    cli_table = pd.read_csv(io.StringIO(cli("table", "--format", "csv").stdout))
    assert list(result.table) == list(cli_table)
    assert result.table.error.tolist() == cli_table.error.tolist()
    assert result.model.score(library_frame, frame.kind) == 1


@pytest.mark.parametrize(
    "values", [[3, 10, 2], [0.5, 1.0, 2.0], [True, False, False], ["1", "2", "3"]]
)
def test_predicted_labels_keep_their_type(cli, frame, values):
    frame["kind"] = values * 50
    predicted = reproduce.run(frame, label="kind", **FAST_OPTIONS).model.predict(frame).tolist()
    assert predicted == values * 50 and type(predicted[0]) is type(values[0])


@pytest.mark.filterwarnings("error", "ignore:Outliers by their distance")
def test_model_supports_feature_names_and_pandas_output(cli, frame):
    reproduce.run(frame, label="kind", **FAST_OPTIONS)
    unreduced, model = (reproduce.load("frame", reducer) for reducer in ("none", "lda"))
    assert unreduced[:-1].get_feature_names_out().tolist() == [
        *("f0", "f1", "f1=missing", "f2", "f3"),
        *("soil=dry", "soil=wet", "soil=missing"),
    ]
    embedding, labels = model[:-1].transform(frame), model.predict(frame)
    with config_context(transform_output="pandas"):
        assert (model.predict(frame) == labels).all()
    embedding_frame = model.set_output(transform="pandas")[:-1].transform(frame)
    expected = pd.DataFrame(embedding, frame.index, model[:-1].get_feature_names_out())
    pd.testing.assert_frame_equal(embedding_frame, expected)
    assert list(embedding_frame) == ["lda0", "lda1"] and model["lda"].components_.shape == (2, 8)
    assert cross_val_score(model, frame, frame.kind).mean() > 0.85


def test_builtin_dataset_result_prints_tables_and_quiet_suppresses_output(cli, capsys):
    result = reproduce.run(
        dataset="landsat", reducers="pca", dims="1-2", classifiers="nn", quiet=True
    )
    assert "| PCA" in repr(result) and result.table.dim.tolist() == [36, 1, 2]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lable": "kind"}, "Choose from label"),
        ({"dims": 0}, "--dims"),
        ({"dataset": "letter"}, "--train"),
    ],
)
def test_invalid_option_raises_usage_error_that_names_it(cli, frame, options, message):
    with pytest.raises(UsageError, match=message):
        reproduce.run(frame, **{"label": "kind"} | options)


def test_request_formats_equivalent_command(cli, frame):
    options = {"label": "a b", "drop": ["c,d"], "header": 0, "vary": "lda.shrinkage=0,1", "seed": 2}
    assert Request.from_options(train="my.csv", **options).format_command() == (
        "reproduce run --header=0 --train=my.csv '--label=a b' --drop=c,d "
        "--vary=lda.shrinkage=0,1 --seeds=2"
    )
    call = Request.from_options(train=frame, label="kind", dims=2).format_command()
    assert call == "reproduce.run(train=train_frame, label='kind', dims=(2,))"

"""`--paired`: subtracting each subject's mean, in training and for new samples."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import reproduce
from reproduce.errors import ReproduceError

OPTIONS = {"reducers": "none", "classifiers": "logistic", "set": {"logistic.C": 1}}
OPTIONS |= {"label": "kind", "group": "subject", "permutations": 0, "quiet": True}
pytestmark = pytest.mark.usefixtures("cli")


def make_crossover(seed=0):
    """Return three treatments of each of 12 subjects, who differ far more than treatments do."""
    rng, (subjects, labels) = np.random.RandomState(seed), np.divmod(np.arange(36), 3)
    X = 5 * rng.normal(size=(12, 9))[subjects] + 0.4 * rng.normal(size=(36, 9))
    X += np.tile(np.eye(3), 3)[labels]
    frame = pd.DataFrame(np.exp(X / 5)).add_prefix("g")
    return frame.assign(subject=[f"p{seed}{index}" for index in subjects], kind=labels)


def test_pairing_lowers_the_error_and_is_suggested_but_never_assumed():
    unpaired = reproduce.run(make_crossover(), **OPTIONS)
    paired = reproduce.run(make_crossover(), paired=True, normalize="clr", **OPTIONS)
    assert paired.summary.error < 10 and unpaired.summary.error > 30
    assert "--paired subtracts" in str(unpaired) and "Westerhuis" not in unpaired.methods
    assert "was subtracted" in str(paired) and "Westerhuis" in paired.methods


def test_pairing_equals_centring_the_normalized_table_by_hand():
    frame = make_crossover()
    logs = np.log(frame.filter(like="g"))
    ratios = logs.sub(logs.mean(axis=1), axis=0)
    centered = frame.assign(**ratios - ratios.groupby(frame.subject).transform("mean"))
    paired = reproduce.run(frame, paired=True, normalize="clr", **OPTIONS)
    expected = reproduce.run(centered, **OPTIONS).rows
    np.testing.assert_allclose(paired.rows.probability_0, expected.probability_0, atol=1e-5)
    means = paired.columns.set_index("column").mean_1[list(ratios)]
    np.testing.assert_allclose(means, ratios[frame.kind == 1].mean(), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::reproduce.errors.ReproduceWarning")
def test_new_samples_need_their_subject_and_a_partner(cli):
    model = reproduce.run(make_crossover(), paired=True, normalize="clr", **OPTIONS).model
    new = make_crossover(seed=1)
    new.to_csv("new.csv", index=False)
    predicted = pd.read_csv(io.StringIO(cli("predict", "--force", "new.csv").stdout)).predicted
    assert (predicted == new.kind).mean() > 0.85 and (model.predict(new) == predicted).all()
    assert clone(model).fit(new, new.kind).predict_proba(new).shape == (36, 3)
    for rows, message in (
        (new[:4], "only one sample of 'p11'"),
        (new.drop(columns="subject"), "lacks"),
    ):
        rows.to_csv("new.csv", index=False)
        assert message in cli("predict", "new.csv", code=1).stderr
        with pytest.raises(ValueError, match=message):
            model.predict(rows)
    with pytest.raises(ValueError):  # it has no column of subjects
        model.predict(sparse.csr_matrix(new.filter(like="g").to_numpy()))
    tested = reproduce.run(make_crossover(), test=new, paired=True, normalize="clr", **OPTIONS)
    assert tested.summary.error < 15


def test_pairing_stops_without_groups_or_where_a_group_has_one_class():
    frame = make_crossover()
    with pytest.raises(ReproduceError, match="--paired requires --group"):
        reproduce.run(frame, paired=True, **OPTIONS | {"group": None})
    frame.loc[:2, "kind"] = 0
    with pytest.raises(ReproduceError, match=r"'p00' has one\. .* would erase its class"):
        reproduce.run(frame, paired=True, **OPTIONS)
    with pytest.raises(ReproduceError, match="would erase its class"):
        reproduce.run(make_crossover(seed=1), test=frame, paired=True, **OPTIONS)
    assert "--paired" not in str(reproduce.run(frame, **OPTIONS))

import numpy as np
import pandas as pd
import pytest

from reproduce.api.planning import plan_request
from reproduce.experiment.request import Request
from reproduce.storage.store import Store
from reproduce.tabular.analysis.confounders import find_confounders

LABELS = np.arange(80) // 40  # sorted, so that the row number predicts the class


@pytest.fixture
def check_table(tmp_path):
    """Return a function that finds a table's confounders."""

    def find_in_frame(frame, **options):
        request = Request.from_options(train=frame, label="kind", reducers="none", **options)
        [plan] = plan_request(request, Store(tmp_path), tmp_path)
        return find_confounders(plan.load_dataset(), plan.run)

    return find_in_frame


def make_frame(X=None, **columns):
    X = np.random.RandomState(1).normal(size=(80, 3)) if X is None else X
    return pd.DataFrame(X).add_prefix("f").assign(kind=LABELS, **columns)


def make_counts(factors):
    rng = np.random.RandomState(0)
    return rng.poisson(rng.uniform(20, 60, 40) * np.where(LABELS[:, None], factors, 1))


def test_dropped_columns_that_predict_the_class_are_named(check_table):
    rng = np.random.RandomState(0)
    plate = 2 * rng.randint(2, size=80) + np.where(np.arange(80) % 10, LABELS, 1 - LABELS)
    frame = make_frame(plate=plate, age=rng.normal(size=80) + 2 * LABELS, well=np.arange(80) % 4)
    confounders = check_table(frame, drop=["plate", "age", "well"])
    first, second = sorted(confounders, key=lambda confounder: confounder.name, reverse=True)
    assert (first.name, first.source, first.can_group) == ("plate", "dropped", True)
    assert (second.name, second.can_group) == ("age", False)


def test_sample_sheet_is_checked(check_table):
    names = [f"s{index}" for index in range(80)]
    sheet = pd.DataFrame({"sample": names, "kind": LABELS, "site": np.array(["x", "y"])[LABELS]})
    frame = make_frame().drop(columns="kind")
    frame.insert(0, "sample", names)
    [confounder] = check_table(frame, samples=sheet)
    assert (confounder.name, confounder.source) == ("site", "sample sheet")
    assert not confounder.can_group


def test_identifiers_groups_and_chance_are_not_confounders(check_table):
    rng = np.random.RandomState(0)
    columns = {f"c{index}": rng.randint(2 + index, size=80) for index in range(30)}
    columns |= {"n": np.arange(80), "record_no": np.sort(rng.choice(9999, 80, replace=False))}
    columns |= {"name": [f"s{index}" for index in range(80)], "cage": np.arange(80) // 4}
    frame = make_frame(subject=np.arange(80) // 4, **columns)
    assert check_table(frame, drop=list(columns), group="subject") == ()


@pytest.mark.parametrize("normalize", [None, "total"])
def test_row_total_is_a_confounder_if_all_features_follow_it(check_table, normalize):
    [confounder] = check_table(make_frame(make_counts(2)), normalize=normalize)
    assert confounder.source == "row total" and confounder.p_value < 1e-10


def test_signal_in_few_features_may_shift_the_row_total(check_table):
    counts = make_counts(np.where(np.arange(40) < 4, 4, 1))
    assert counts[40:].sum(axis=1).min() > counts[:40].sum(axis=1).max()
    assert check_table(make_frame(counts)) == ()

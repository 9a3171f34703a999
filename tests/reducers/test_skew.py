import numpy as np
import pytest

from reproduce.reducers.skew import Skew


@pytest.mark.parametrize("condition", [1, 30])
def test_map_has_the_requested_condition_number(condition):
    X, y = np.random.RandomState(0).normal(size=(20, 4)), np.arange(20) % 2
    components = Skew(4, condition, random_state=0).fit(X, y).components_
    assert np.linalg.cond(components) == pytest.approx(condition)

"""scikit-learn's feature selectors must not take a reducer's classifier for feature weights."""

import numpy as np
import pytest
from sklearn.feature_selection import RFE, SelectFromModel

from reproduce import IST, MAC

INFORMATIVE = [4, 7, 10]


def make_data(seed):
    rng, y = np.random.RandomState(seed), np.arange(300) % 3
    X = rng.normal(size=(300, 12))
    X[:, INFORMATIVE] += 2 * np.eye(3)[y]
    return X * np.logspace(-2, 2, 12), y


@pytest.mark.parametrize("seed", range(3))
def test_selectors_find_the_informative_features_of_ist_in_any_units(seed):
    ist = IST(random_state=0)
    for selector in RFE(ist, n_features_to_select=3, step=3), SelectFromModel(ist):
        assert selector.fit(*make_data(seed)).get_support(indices=True).tolist() == INFORMATIVE


def test_selectors_reject_mac_which_has_no_feature_importances():
    with pytest.raises(ValueError, match="feature_importances_"):
        SelectFromModel(MAC(n_centers=20, random_state=0)).fit(*make_data(0)).get_support()

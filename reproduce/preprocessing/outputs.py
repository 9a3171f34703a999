"""The kinds and the names of the preprocessor's outputs. This module imports no scikit-learn."""

from collections.abc import Mapping, Sequence

import numpy as np

from reproduce.io.schema import Column

# The negative values of `Preprocessor.category_codes_`. Any other is the code of a category.
NUMBER, MISSING_INDICATOR, VALUE_INDICATOR = -1, -2, -3


def format_output_names(features: Sequence[Column], state: Mapping[str, np.ndarray]) -> list[str]:
    """Return a name for each output, such as "age", "age=missing", "dose=0" or "sex=male".

    `state` holds the fitted attributes of a preprocessor of `features`, as the store names them.
    """
    names, isolated_values = [], iter(state.get("isolated_values", ()))
    for source, code in zip(state["sources"], state["category_codes"], strict=True):
        name = features[source].name
        if code == MISSING_INDICATOR:
            name += "=missing"
        elif code == VALUE_INDICATOR:
            name += f"={next(isolated_values):.15g}"
        elif code != NUMBER:
            name += f"={features[source].categories[code]}"
        names.append(name)
    return names

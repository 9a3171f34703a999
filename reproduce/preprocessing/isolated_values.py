"""Finding isolated values, such as 0 among log intensities near 25, or −9999 among temperatures.

Such a value would swamp the differences between a feature's other values. It may be a measurement
or a code for "missing", and the table does not say which. An indicator column serves both cases.
"""

import numpy as np

_MIN_COUNT = 2
_MIN_DISTINCT = 10  # other values of a continuous feature, or a third of the samples if fewer


def find_isolated_values(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the column indices and the values of the isolated values of `X`, ordered by column.

    A continuous feature's minimum or maximum is isolated if it recurs, and if its distance from
    the values between those two extremes exceeds their range. NaNs are ignored.
    """
    extremes = np.array([np.fmin.reduce(X), np.fmax.reduce(X)])
    is_extreme = extremes[:, None] == X
    recurs = is_extreme.sum(axis=1) >= _MIN_COUNT
    columns = np.flatnonzero(recurs.any(axis=0))
    inner = np.where(is_extreme.any(axis=0)[:, columns], np.nan, X[:, columns])
    low, high = np.fmin.reduce(inner), np.fmax.reduce(inner)
    is_far = abs(extremes[:, columns] - [low, high]) > high - low
    positions, ends = np.nonzero((is_far & recurs[:, columns]).T)
    steps = np.diff(np.sort(inner[:, positions], axis=0), axis=0)
    is_continuous = 1 + (steps > 0).sum(axis=0) >= np.clip(len(X) // 3, 3, _MIN_DISTINCT)
    columns, ends = columns[positions[is_continuous]], ends[is_continuous]
    return columns, extremes[ends, columns]

"""The size of IST's polynomials. It does not import NumPy, so that planning a run starts fast."""

import math

MAX_COEFFICIENTS = 400_000  # the optimizer stores about 4 kB per coefficient
WIDE_THRESHOLD = 40


def count_monomials(n_variables: int, degree: int) -> int:
    """Return the number of monomials in `n_variables` up to `degree`, including the constant."""
    return math.comb(n_variables + degree, degree)


def check_coefficient_count(n_variables: int, degree: int, n_classes: int) -> None:
    """Raise ValueError if `n_classes` polynomials of `degree` in `n_variables` are too large."""
    count = n_classes * count_monomials(n_variables, degree)
    if count > MAX_COEFFICIENTS:
        raise ValueError(
            f"degree {degree} in {n_variables} dimensions needs {count:,} coefficients for "
            f"{n_classes} classes, and the limit is {MAX_COEFFICIENTS:,}. "
            "Lower degree or n_components."
        )


def is_wide(n_samples: float, n_features: int) -> bool:
    """Return whether `n_features` is so large for `n_samples` that a degree above 1 overfits."""
    return n_features > WIDE_THRESHOLD and n_samples < 5 * n_features

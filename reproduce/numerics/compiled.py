"""Just-in-time compilation with numba, and an exponential that vectorizes in compiled loops."""

import ast
import functools
import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorize; infinities and NaNs keep their meaning.
_OPTIONS: Any = {
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "nogil": True,
}
_ROOT = Path(__file__).parents[2]


@functools.cache
def _read_sources(module: str) -> frozenset[bytes]:
    """Return the source of `module` and of its transitive imports from this package."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    if not module.startswith("reproduce.") or not path.is_file():
        return frozenset()
    source, imported = path.read_bytes(), list[str]()
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imported += [f"{node.module}", *(f"{node.module}.{a.name}" for a in node.names)]
    return frozenset([source]).union(*map(_read_sources, imported))


def compile_with_numba(function: Function) -> Function:
    """Return a version of `function` that numba compiles on its first call.

    The machine code is cached on disk if a cache directory is writable.
    """
    # Machine code inlines functions and constants of imported files, but numba invalidates its
    # cache only when the defining file changes. The cache key contains the function's name, so a
    # digest of the imported files is appended to that name.
    digest = hashlib.sha256(b"".join(sorted(_read_sources(function.__module__))))
    function.__qualname__ += f"_{digest.hexdigest()[:12]}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the installation nor the home directory is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))


def compute_exp(x: Any) -> Any:
    """Return exp(`x`) for `x` <= 0, but at least 2**-50, as denormals would slow later products.

    In compiled loops it is a polynomial in the precision of `x`, which vectorizes.
    """
    return np.exp(np.maximum(x, -50 * math.log(2)))


@overload(compute_exp, jit_options=_OPTIONS)
def _compile_exp(x: Any) -> Callable[..., Any]:
    """Return the implementation of `compute_exp` for the numba type `x`."""
    is_float32 = x == numba.float32
    real: Any = np.float32 if is_float32 else np.float64
    integer: Any = np.int32 if is_float32 else np.int64
    degree, mantissa_bits, exponent_bias = (7, 23, 127) if is_float32 else (12, 52, 1023)
    # Taylor coefficients of 2**f, highest first, exact to that precision on |f| <= 1/2.
    series = tuple(real(math.log(2) ** k / math.factorial(k)) for k in range(degree, -1, -1))

    def evaluate_polynomial(x: Any) -> Any:
        power = max(x * real(1 / math.log(2)), real(-50))
        integer_part = np.floor(power + real(0.5))
        fraction, total = power - integer_part, real(0)
        for coefficient in series:
            total = total * fraction + coefficient
        return total * integer((np.int32(integer_part) + exponent_bias) << mantissa_bits).view(real)

    return evaluate_polynomial

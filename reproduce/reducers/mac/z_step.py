"""MAC's Z-step. For each sample, with f = F(x) and a sign for each hyperplane (w, b):

    minimize  |z - f|²/2 + bound Σ max(0, 1 - sign (w·z + b))

The solution is z = f + Σ dual sign w, with every dual in [0, bound], and bound = C / μ.
"""

import numpy as np

from reproduce.numerics.compiled import Array, compile_with_numba
from reproduce.reducers.rbf.network import map_blocks
from reproduce.reducers.threads import Mapper

_MARGIN_TOLERANCE = 1e-9
_DEPENDENCE = 1e-10  # squared sine of the angle below which a normal lies in the span of others
_PIVOTS_PER_HYPERPLANE = 50  # guards against cycling; a sample needs only a few pivots


def solve_z_step(
    outputs: Array, signs: Array, coef: Array, intercept: Array, bound: float, mapper: Mapper = map
) -> tuple[Array, Array]:
    """Return each sample's z, and its duals times their signs.

    `outputs` holds each f, and has shape (n_samples, L). `signs` has shape (n_samples,
    n_hyperplanes), and `coef` (n_hyperplanes, L). `intercept` holds each b, `bound` is C / μ, and
    `mapper` runs the blocks of samples.
    """
    gram = coef @ coef.T

    def solve_block(block: slice) -> Array:
        violations = 1 - signs[block] * (outputs[block] @ coef.T + intercept)
        if len(coef) == 1:
            duals = np.clip(violations / (gram[0, 0] or 1), 0, bound)
        else:
            duals = np.zeros_like(violations)
            _solve_duals(gram, signs[block], violations, bound, duals)
        return duals * signs[block]

    signed_duals = np.concatenate(list(map_blocks(mapper, solve_block, len(outputs))))
    return outputs + signed_duals @ coef, signed_duals


@compile_with_numba
def _solve_duals(gram: Array, signs: Array, violations: Array, bound: float, duals: Array) -> None:
    """Fill in each sample's `duals`, from 0 to `bound`, given its `signs` and margin `violations`.

    `gram` is the Gram matrix of the hyperplanes' normals. This is Goldfarb and Idnani's dual
    active-set method, which is exact. Coordinate ascent would converge slowly with many hyperplanes
    in few dimensions.
    """
    n_hyperplanes = len(gram)
    active = np.empty(n_hyperplanes, np.int64)  # hyperplanes whose margin the point lies on
    lower = np.empty((n_hyperplanes, n_hyperplanes))  # Cholesky factor of their Gram matrix
    response = np.empty(n_hyperplanes)
    for sample in range(len(duals)):
        sign, violation, dual = signs[sample], violations[sample], duals[sample]
        n_active, entering = 0, -1
        for _ in range(_PIVOTS_PER_HYPERPLANE * n_hyperplanes):
            if entering < 0:
                entering = _find_violator(violation, dual, bound, active, n_active)
                if entering < 0:
                    break
            # Change the entering dual, and the active ones so that their margins stay constant.
            direction = 1.0 if violation[entering] > 0 else -1.0
            signed_direction = direction * sign[entering]
            curvature = _append_to_factor(gram, active, n_active, entering, lower)
            for i in range(n_active - 1, -1, -1):
                total = lower[n_active, i]
                for j in range(i + 1, n_active):
                    total -= lower[j, i] * response[j]
                response[i] = total / lower[i, i]

            step = bound - dual[entering] if direction > 0 else dual[entering]
            blocking = n_active
            independent = curvature > _DEPENDENCE * gram[entering, entering]
            if independent and abs(violation[entering]) < step * curvature:
                step, blocking = abs(violation[entering]) / curvature, -1
            for i in range(n_active):
                rate = -signed_direction * response[i] * sign[active[i]]
                distance = bound - dual[active[i]] if rate > 0 else dual[active[i]]
                if distance < step * abs(rate):
                    step, blocking = distance / abs(rate), i

            response[n_active], active[n_active] = -1.0, entering
            for i in range(n_active + 1):
                index, change = active[i], -signed_direction * response[i] * step
                dual[index] = min(max(dual[index] + change * sign[index], 0.0), bound)
                for k in range(n_hyperplanes):
                    violation[k] -= change * sign[k] * gram[index, k]

            if blocking < 0:
                n_active, entering = n_active + 1, -1
                continue
            dual[active[blocking]] = bound if dual[active[blocking]] > bound / 2 else 0.0
            if blocking == n_active:
                entering = -1
            else:
                n_active -= 1
                for i in range(blocking, n_active):
                    active[i] = active[i + 1]
                    _append_to_factor(gram, active, i, active[i], lower)


@compile_with_numba
def _find_violator(
    violation: Array, dual: Array, bound: float, active: Array, n_active: int
) -> int:
    """Return the hyperplane that most violates its optimality condition, or -1 if none does.

    `violation` and `dual` belong to one sample, and `bound` is the upper bound on a dual. The
    hyperplanes in `active[:n_active]` are skipped.
    """
    for i in range(n_active):
        violation[active[i]] = 0  # exact up to rounding
    worst, largest = -1, _MARGIN_TOLERANCE
    for k in range(len(dual)):
        if (violation[k] > largest and dual[k] < bound) or (
            -violation[k] > largest and dual[k] > 0
        ):
            worst, largest = k, abs(violation[k])
    return worst


@compile_with_numba
def _append_to_factor(gram: Array, active: Array, size: int, index: int, lower: Array) -> float:
    """Write row `size` of `lower`, the Cholesky factor of `gram`, for the hyperplane `index`.

    Return the squared distance of its normal from the span of the normals in `active[:size]`.
    """
    remainder = gram[index, index]
    for i in range(size):
        total = gram[index, active[i]]
        for j in range(i):
            total -= lower[i, j] * lower[size, j]
        lower[size, i] = total / lower[i, i]
        remainder -= lower[size, i] ** 2
    lower[size, size] = np.sqrt(max(remainder, 0.0))
    return remainder

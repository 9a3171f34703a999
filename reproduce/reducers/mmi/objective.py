"""The quadratic mutual information between projected samples and their labels.

With Parzen estimates of width σ, it is a sum over the pairs of samples. For N samples, class
fractions p and the kernel G_ij = exp(-|z_i - z_j|² / 4σ²),

    V_in + V_all - 2 V_between = Σ_ij ([c_i = c_j] + Σ_c p_c² - p_ci - p_cj) G_ij / N².

G omits the Gaussian's factor (4πσ²)^(-d/2), which moves no maximum and overflows at a large d.
"""

import numpy as np

from reproduce.numerics.compiled import Array, compile_with_numba, compute_exp


def compute_mutual_information(
    directions: Array, X: Array, labels: Array, sigma: float, max_pairs: int | None = None
) -> tuple[float, Array]:
    """Return the objective of the orthonormalized rows of `directions`, and its gradient.

    `X` and `labels` are the samples and their class codes, and `sigma` is the Parzen width. With
    more than `max_pairs` pairs, each sample is paired only with the next few, and with at least
    one. If the samples are shuffled, that is an unbiased estimate. The kernel has the precision of
    `X`.
    """
    n_samples = len(labels)
    all_pairs = n_samples * (n_samples - 1) // 2
    window = n_samples - 1
    if max_pairs is not None and max_pairs < all_pairs:
        window = max(max_pairs // n_samples, 1)
    n_pairs = window * n_samples - window * (window + 1) // 2
    fractions = np.bincount(labels) / n_samples
    offsets = (fractions @ fractions / 2 - fractions)[labels]

    basis, triangle = np.linalg.qr(directions.T)
    latent = (basis.T / (2 * sigma)).astype(X.dtype) @ X.T
    latent_grad = np.zeros_like(latent)
    total = _sum_pairs(latent, labels.astype(X.dtype), offsets.astype(X.dtype), window, latent_grad)
    pair_weight = 2 * all_pairs / n_pairs / n_samples**2
    diagonal = float(1 - fractions @ fractions) / n_samples
    gradient = (latent_grad @ X).astype(float) * pair_weight / sigma
    # The objective depends only on the span of the rows, so a step within it changes nothing.
    gradient -= gradient @ basis @ basis.T
    return diagonal + pair_weight * total, np.linalg.solve(triangle, gradient)


@compile_with_numba
def _sum_pairs(
    latent: Array, labels: Array, offsets: Array, window: int, latent_grad: Array
) -> float:
    """Return the sum over the pairs i < j <= i + `window` of the points `latent`.

    A pair's kernel is weighted by whether its `labels` are equal, plus both its `offsets`. Half of
    the sum's gradient is added to `latent_grad`.
    """
    n_samples, total = len(labels), 0.0
    buffer = np.empty(window, latent.dtype)
    for i in range(n_samples - 1):
        start, stop = i + 1, min(i + 1 + window, n_samples)
        terms = buffer[: stop - start]
        terms[:] = 0
        for k in range(len(latent)):
            axis, coordinate = latent[k, start:stop], latent[k, i]
            for j in range(len(terms)):
                terms[j] -= (axis[j] - coordinate) ** 2
        label, pair_labels = labels[i], labels[start:stop]
        offset, pair_offsets = offsets[i], offsets[start:stop]
        subtotal = np.float32(0)
        for j in range(len(terms)):
            weight = np.float32(pair_labels[j] == label) + offset + pair_offsets[j]
            terms[j] = weight * compute_exp(terms[j])
            subtotal += terms[j]
        total += float(subtotal)
        for k in range(len(latent)):
            axis, coordinate = latent[k, start:stop], latent[k, i]
            gradient, subtotal = latent_grad[k, start:stop], np.float32(0)
            for j in range(len(terms)):
                term = terms[j] * (coordinate - axis[j])
                gradient[j] += term
                subtotal += term
            latent_grad[k, i] -= subtotal
    return total

"""The normalization of `--normalize`. It is defined in `numerics`, because `io` needs it too."""

from reproduce.numerics.compositions import normalize_samples

__all__ = ["normalize_samples"]

"""The analysis that follows model selection. Nothing here feeds back into a fit or a selection."""

from reproduce.tabular.analysis.loadings import Loadings, compute_loadings
from reproduce.tabular.analysis.results import Analysis, Confounder, PermutationTest, load_analysis

__all__ = [
    "Analysis",
    "Confounder",
    "Loadings",
    "PermutationTest",
    "compute_loadings",
    "load_analysis",
]

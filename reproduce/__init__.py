"""Supervised dimensionality reduction as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reproduce.api.run import run
    from reproduce.classifiers.lvq.estimator import LVQ1
    from reproduce.classifiers.svm.estimator import GaussianSVM
    from reproduce.reducers.ist.estimator import IST
    from reproduce.reducers.mac.estimator import MAC
    from reproduce.reducers.mmi.estimator import MMI
    from reproduce.reducers.posterior import PosteriorMap
    from reproduce.tabular.model import load

__version__ = "0.4.0"
__all__ = ["IST", "LVQ1", "MAC", "MMI", "GaussianSVM", "PosteriorMap", "__version__", "load", "run"]

_MODULES = {
    "IST": "reducers.ist.estimator",
    "MAC": "reducers.mac.estimator",
    "MMI": "reducers.mmi.estimator",
    "LVQ1": "classifiers.lvq.estimator",
    "GaussianSVM": "classifiers.svm.estimator",
    "PosteriorMap": "reducers.posterior",
    "run": "api.run",
    "load": "tabular.model",
}


def __getattr__(name: str) -> object:
    # Importing scikit-learn and numba takes a second that `--help` and `table` need not pay.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

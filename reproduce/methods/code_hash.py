"""Detecting changes to the code of a custom estimator."""

import hashlib
import sys
import sysconfig
from contextlib import suppress
from modulefinder import ModuleFinder
from pathlib import Path

from reproduce.model_selection.method import import_estimator


def hash_estimator_code(estimator: str) -> str:
    """Return a hash that changes when the code behind "module:name" does.

    It covers an installed package's version, or a local module and all that it imports from its
    own directory. It marks outdated results, and is never trusted to reuse one.
    """
    import_estimator(estimator)
    name = estimator.partition(":")[0]
    package = sys.modules[name.partition(".")[0]]
    sha = hashlib.sha256(str(getattr(package, "__version__", "")).encode())
    for path in _find_source_files(name):
        sha.update(path.read_bytes())
    return sha.hexdigest()[:16]


def _find_source_files(name: str) -> list[Path]:
    file = getattr(sys.modules[name], "__file__", None)
    if file is None or not Path(file).is_file():
        return []
    path = Path(file)
    libraries = map(sysconfig.get_path, ("purelib", "stdlib"))
    if "site-packages" in path.parts or any(map(path.is_relative_to, libraries)):
        return [path]
    depth = name.count(".") + (path.name == "__init__.py")
    finder = ModuleFinder([str(path.parents[depth])])
    with suppress(ImportError, SyntaxError):
        finder.import_hook(name)
    files = (getattr(module, "__file__", None) for module in finder.modules.values())
    return sorted({path, *(Path(file_name) for file_name in files if file_name)})

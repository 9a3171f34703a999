import ast
from pathlib import Path

import pytest

import reproduce
from reproduce.methods.registry import CLASSIFIERS, REDUCERS

ROOT = Path(reproduce.__file__).parent
LAYERS = [
    "cli",
    "api",
    "reporting",
    "papers",
    "tabular",
    "results",
    "experiment",
    "storage",
    "methods",
    "config",
    "model_selection",
    "stats",
    "datasets",
    "preprocessing",
    "io",
    "reducers",
    "classifiers",
    "numerics",
]
SOURCES = {
    path.relative_to(ROOT): ast.parse(path.read_text("utf-8")) for path in ROOT.rglob("*.py")
}


def iter_imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute, so that this test can follow them"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def get_layer_index(name):
    """Top-level modules rank below all layers, so that every layer may import them."""
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def test_imports_respect_the_layer_order():
    edges = {
        (path.parts[0], name.split(".")[1], str(path))
        for path, tree in SOURCES.items()
        for name in iter_imports(tree)
        if name.startswith("reproduce.") and str(path) not in ("__init__.py", "__main__.py")
    }
    assert {source for source, _, _ in edges} >= set(LAYERS)
    assert [edge for edge in edges if get_layer_index(edge[1]) < get_layer_index(edge[0])] == []


def list_imports(package):
    return {
        name
        for path, tree in SOURCES.items()
        if path.parts[0] == package
        for name in iter_imports(tree)
    }


@pytest.mark.parametrize(("client", "other"), [("papers", "tabular"), ("tabular", "papers")])
def test_papers_and_tabular_do_not_import_each_other(client, other):
    packages = {
        name.split(".")[1] for name in list_imports(client) if name.startswith("reproduce.")
    }
    assert "experiment" in packages and other not in packages


def test_only_the_store_imports_the_migrations():
    importers = {
        path.as_posix()
        for path, tree in SOURCES.items()
        if "migrations" not in path.parts
        and any(".migrations." in name for name in iter_imports(tree))
    }
    assert importers == {"storage/store.py"}


def test_reporting_imports_only_constants_and_types_of_the_statistics():
    statistical = "reproduce.stats.", "scipy", "sklearn", "statistics"
    names = [name for name in list_imports("reporting") if name.startswith(statistical)]
    assert names and all(name.rpartition(".")[2][0].isupper() for name in names)


def test_libraries_are_used_through_public_names():
    names = {name for tree in SOURCES.values() for name in iter_imports(tree)}
    assert "joblib.Parallel" in names
    assert [name for name in names if "._" in name or ".externals" in name] == []


@pytest.mark.parametrize(
    "layer", ["cli", "api", "reporting", "papers", "tabular", "results", "experiment"]
)
def test_generic_modules_contain_no_method_name(layer):
    """The exceptions: paper-specific figures, the old format, and --degrees."""
    exempt_paths = (
        "reporting/figures/mac.py",
        "storage/migrations/json_files.py",
    )
    method_literals = [
        (path.as_posix(), node.value)
        for path, tree in SOURCES.items()
        for node in ast.walk(tree)
        if path.parts[0] == layer and path.as_posix() not in exempt_paths
        if isinstance(node, ast.Constant)
        and str(node.value).split(".")[0] in REDUCERS | CLASSIFIERS
    ]
    assert method_literals == (
        [("experiment/request.py", "ist.degree")] if layer == "experiment" else []
    )

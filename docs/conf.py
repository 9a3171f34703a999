"""Sphinx's settings. The source directory is the checkout, so links work there and on the site."""

import reproduce

project, release = "reproduce", reproduce.__version__
root_doc = "docs/index"
include_patterns = [
    "docs/*.md",
    "README.md",
    "CHANGELOG.md",
    "data/README.md",
    "results/reference/*.md",
]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors = 3
# The reference tables are only linked from the findings, and have no title.
suppress_warnings = ["toc.not_included", "myst.header"]

autodoc_typehints = "none"  # the docstrings give the types and shapes
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator,Struct"}
napoleon_use_ivar = True
default_role = "code"


def skip_foreign_member(app, kind, name, member, skip, options):
    """Omit what scikit-learn documents itself, in a markup that needs its own extensions."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or "reproduce"
    return skip or not module.startswith("reproduce")


def setup(app):
    app.connect("autodoc-skip-member", skip_foreign_member)

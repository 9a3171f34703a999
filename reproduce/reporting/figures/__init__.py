"""Figures as lists of panels. A module named after a built-in paper has that paper's figures."""

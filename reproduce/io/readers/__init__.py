"""Readers that turn a file or a data frame into a table, with one module per format."""

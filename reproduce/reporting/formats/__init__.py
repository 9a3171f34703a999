"""A module for each `--format`, with `render_sections` and `render_table`."""

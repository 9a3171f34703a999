"""Text, tables, figures and the HTML page. They format typed results, and compute no statistic."""

"""From results to tables that have no file format yet."""

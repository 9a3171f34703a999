"""Loading older formats as the current one. Only the store calls these, and no file is changed."""

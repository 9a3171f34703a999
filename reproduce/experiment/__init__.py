"""Planning and running: a request becomes tasks, and workers compute and store them."""

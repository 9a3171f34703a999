"""Records on disk, and the migrations that load older formats as the current one."""

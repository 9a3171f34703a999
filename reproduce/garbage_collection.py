"""Garbage collector settings for the command line and its workers, never for a user's process."""

import atexit
import gc


def reduce_garbage_collection() -> None:
    """Make garbage collection less frequent, and skip it at exit.

    Imports create many objects and no garbage, so scanning them only slows start-up and exit.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

"""The garbage collector's settings, for the processes that are ours and not a user's."""

import atexit
import gc


def reduce_garbage_collection() -> None:
    """Imports make many objects and no garbage. Scanning those slows the start and the exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

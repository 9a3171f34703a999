"""Deferring Ctrl-C during a short critical section."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """A process started in here inherits the signal mask, and so never sees Ctrl-C."""
    received: list[int] = []
    with ExitStack() as restore:
        # The mask covers this thread only, and Python runs the handler whichever got the signal.
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGINT, lambda signum, _: received.append(signum))
            restore.callback(signal.signal, signal.SIGINT, handler)
        if hasattr(signal, "pthread_sigmask"):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
    if received:
        signal.raise_signal(signal.SIGINT)

"""Deferring Ctrl-C during a short critical section."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Block SIGINT within the context, and raise it afterwards if it was received.

    A process that starts within the context inherits the signal mask, and so never sees Ctrl-C.
    """
    received: list[int] = []
    with ExitStack() as restore:
        # The mask covers only this thread, but Python runs the handler if any thread gets SIGINT.
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGINT, lambda signum, _: received.append(signum))
            restore.callback(signal.signal, signal.SIGINT, handler)
        if hasattr(signal, "pthread_sigmask"):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
    if received:
        signal.raise_signal(signal.SIGINT)

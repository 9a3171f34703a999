"""Timing a repeated computation on a machine that may be busy."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Timer:
    """Records the minimum duration of a computation, as other load can only add time to it."""

    min_seconds: float = math.inf

    @contextmanager
    def measure_duration(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.min_seconds = min(self.min_seconds, time.perf_counter() - start)

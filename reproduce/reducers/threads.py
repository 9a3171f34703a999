"""Thread pools. Work is partitioned independently of `n_jobs`, so results do not depend on it."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from joblib import effective_n_jobs

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@contextmanager
def open_thread_pool(n_jobs: int | None) -> Iterator[Mapper]:
    """Yield the `map` of a pool of `n_jobs` threads, or the built-in `map` for a single thread."""
    n_threads = effective_n_jobs(n_jobs)
    with ThreadPoolExecutor(n_threads) as pool:
        yield pool.map if n_threads > 1 else map

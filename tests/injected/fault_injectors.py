"""Custom estimators that inject faults. They communicate with the test through $IPC_DIRECTORY."""

import json
import os
import signal
import time
from pathlib import Path


def _get_ipc_directory():
    return Path(os.environ["IPC_DIRECTORY"])


class FirstFeaturesReducer:
    def __init__(self, n_components):
        self.n_components = n_components

    def fit(self, X, y):
        return self

    def transform(self, X):
        return X[:, : self.n_components]


class BlockingReducer(FirstFeaturesReducer):
    """Blocks its worker until the test unblocks it, with SIGINT masked as in compiled code."""

    def fit(self, X, y):
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        (_get_ipc_directory() / f"blocked-{os.getpid()}").touch()
        while not (_get_ipc_directory() / "unblock").exists():
            time.sleep(0.01)
        return self


class RaisingReducer(FirstFeaturesReducer):
    def fit(self, X, y):
        if self.n_components == 1:
            raise ArithmeticError("n_components=1\nis invalid")
        return self


class CrashingReducer(FirstFeaturesReducer):
    def fit(self, X, y):
        if self.n_components == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return self


class ThreadCountProbe(FirstFeaturesReducer):
    def fit(self, X, y):
        from joblib import effective_n_jobs
        from threadpoolctl import threadpool_info

        thread_counts = {
            "library_threads": max(library["num_threads"] for library in threadpool_info()),
            "numba_threads": os.environ.get("NUMBA_NUM_THREADS"),
            "joblib_jobs": effective_n_jobs(2),
        }
        (_get_ipc_directory() / f"probe-{self.n_components}").write_text(json.dumps(thread_counts))
        return self


class CrashingClassifier:
    """A classifier that kills its worker, if X has one feature."""

    def fit(self, X, y):
        if X.shape[1] == 1:
            with (_get_ipc_directory() / "crashes").open("a") as log:
                print(os.getpid(), file=log)
            os.kill(os.getpid(), signal.SIGKILL)
        return self

    def predict(self, X):
        return [0] * len(X)

"""The import path of `Store` in the manual."""

from reproduce.storage.store import Store

__all__ = ["Store"]

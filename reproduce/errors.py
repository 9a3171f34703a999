"""Failures that the command line prints as one line, without a traceback."""


class ReproduceError(Exception):
    """The work cannot be done. The message names the cause and the remedy."""


class UsageError(ReproduceError):
    """The request is invalid, for example because it has an unknown name."""


class ReproduceWarning(UserWarning):
    """A stored model may be unreliable, in general or on the given samples."""


def format_exception(error: BaseException) -> str:
    """Return the type and the message of `error` on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())

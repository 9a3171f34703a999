"""Failures that the command line prints as one line, without a traceback."""


class ReproduceError(Exception):
    """The work cannot be done. The message names the cause and the remedy."""


class UsageError(ReproduceError):
    """The request is invalid: an unknown name, an impossible dimension."""


class ReproduceWarning(UserWarning):
    """A stored model should not be trusted, in general or on these rows."""


def format_exception(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())

"""Counts, lists and numbers, as they are written in messages."""

from collections.abc import Iterable, Sequence

_MAX_LISTED = 5


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, as in "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_value(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def format_p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def capitalize_first(text: str) -> str:
    """Return `text` with its first letter in upper case, if that letter is ASCII.

    A symbol such as σ and an import path such as mine:Tree would change their meaning, so they are
    returned unchanged.
    """
    return text[:1].upper() + text[1:] if text[:1].isascii() and ":" not in text else text


def join_with_and(items: Iterable[object]) -> str:
    """Return `items` joined as in "a, b and c"."""
    *leading, last = map(format_value, items)
    return f"{', '.join(leading)} and {last}" if leading else last


def join_distinct(names: Iterable[str]) -> str:
    """Return the first few distinct `names`, joined, and a count of the remainder."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= _MAX_LISTED:
        return join_with_and(distinct)
    return format_list(distinct, _MAX_LISTED - 1)


def format_list(items: Iterable[object], limit: int = _MAX_LISTED) -> str:
    """Return the first `limit` of `items`, joined by commas, and a count of the remainder."""
    texts = list(map(str, items))
    shown = ", ".join(texts[:limit])
    return f"{shown} and {len(texts) - limit:,} more" if len(texts) > limit else shown


def format_quoted(texts: Iterable[str], limit: int = _MAX_LISTED) -> str:
    """Return the first `limit` of `texts`, quoted and shortened, and a count of the remainder."""
    return format_list(
        (repr(text if len(text) <= 60 else text[:59] + "…") for text in texts), limit
    )


def format_rows(rows: Iterable[object]) -> str:
    """Return the row numbers `rows` as in "row 4" or "2 rows (4, 9)"."""
    rows = list(rows)
    return f"row {rows[0]}" if len(rows) == 1 else f"{len(rows):,} rows ({format_list(rows)})"


def truncate_messages(messages: Sequence[str], limit: int = 10) -> list[str]:
    """Return the first `limit` of `messages`, and one more that counts the remainder."""
    remainder = [f"and {len(messages) - limit:,} more."] if len(messages) > limit else []
    return [*messages[:limit], *remainder]

"""Counts, lists and numbers, as they are written in messages."""

from collections.abc import Iterable, Sequence

_MAX_LISTED = 5


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_value(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def format_p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def capitalize_first(text: str) -> str:
    """Capitalize only a to z, as σ is not Σ, and never an import path such as mine:Tree."""
    return text[:1].upper() + text[1:] if text[:1].isascii() and ":" not in text else text


def join_with_and(items: Iterable[object]) -> str:
    """Join items as in "a, b and c"."""
    *leading, last = map(format_value, items)
    return f"{', '.join(leading)} and {last}" if leading else last


def join_distinct(names: Iterable[str]) -> str:
    """Join the first distinct names, and count the remainder."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= _MAX_LISTED:
        return join_with_and(distinct)
    return format_list(distinct, _MAX_LISTED - 1)


def format_list(items: Iterable[object], limit: int = _MAX_LISTED) -> str:
    texts = list(map(str, items))
    shown = ", ".join(texts[:limit])
    return f"{shown} and {len(texts) - limit:,} more" if len(texts) > limit else shown


def format_quoted(texts: Iterable[str], limit: int = _MAX_LISTED) -> str:
    return format_list(
        (repr(text if len(text) <= 60 else text[:59] + "…") for text in texts), limit
    )


def format_rows(rows: Iterable[object]) -> str:
    """Return 'row 4', or '2 rows (4, 9)'."""
    rows = list(rows)
    return f"row {rows[0]}" if len(rows) == 1 else f"{len(rows):,} rows ({format_list(rows)})"


def truncate_messages(messages: Sequence[str], limit: int = 10) -> list[str]:
    """Keep the first `limit` messages, and add one that counts the remainder."""
    remainder = [f"and {len(messages) - limit:,} more."] if len(messages) > limit else []
    return [*messages[:limit], *remainder]

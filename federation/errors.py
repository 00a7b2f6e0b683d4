"""The two ways in which fedward stops, and wording that its messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake in what the user gave. The message names the cause and the fix. Exit status 2."""


class RunError(RuntimeError):
    """A run that started and could not finish. Exit status 1."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """Refuse `name`, suggesting the closest of `known`, or all of them when none is close."""
    choices = sorted(known)
    if close := get_close_matches(name.lower(), choices, n=1):
        return UserError(f"Unknown {kind} {name!r}. Did you mean {close[0]!r}?")
    return UserError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices) or 'none'}.")


def listed(items: Sequence[str], most: int = 20, separator: str = ", ") -> str:
    """The first `most` items, and how many more there are."""
    return separator.join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")

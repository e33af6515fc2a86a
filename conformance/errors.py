"""Errors that are the user's to mend, shown without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class UsageError(ValueError):
    """Bad input: the message says what is wrong and, where it can, how to mend it."""


class FieldError(ValueError):
    """A mistake in one field of a file. Whoever read the file turns `location` into a line."""

    def __init__(self, location: Sequence[str | int], message: str) -> None:
        super().__init__(message)
        self.location = location

    def __reduce__(self) -> tuple[type, tuple[Sequence[str | int], str]]:
        """So that one raised in a job's process reaches the run."""
        return type(self), (self.location, str(self))


def unknown(what: str, name: str, choices: Iterable[str]) -> UsageError:
    """The error for a name that matches nothing, with the nearest names that would."""
    choices = sorted(choices)
    nearest = get_close_matches(name.lower(), choices, n=3, cutoff=0.5)
    hint = f"did you mean {' or '.join(nearest)}?" if nearest else f"choose from {', '.join(choices)}"
    return UsageError(f"unknown {what} {name!r}: {hint}")

"""Text that is safe to show, whatever a file holds."""

import unicodedata


class CommandError(Exception):
    """Something that the user can mend. Its message is printed as one line."""


class UnreadableError(CommandError):
    """An array that cannot be read, though its archive may be sound. The message follows a name."""


def plain(text: str) -> str:
    """Escape what a terminal would act on or hide: controls, direction marks and the like."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def width(text: str) -> int:
    """The number of terminal columns that plain text takes."""
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
        if not unicodedata.combining(c)
    )


def reason(error: BaseException) -> str:
    """The gist of another library's exception."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error).strip().partition("\n")[0] or type(error).__name__

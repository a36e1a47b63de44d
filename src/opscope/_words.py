"""Small text helpers that the messages of every package use."""


def printable(text: str) -> str:
    """Return `text` on one line, with control, bidi and invisible characters as Python escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def text_of(content: bytes) -> str:
    return content.decode(errors="backslashreplace")


def well_formed(text: str) -> str:
    """Return `text` with lone surrogates escaped, so that it can be encoded as UTF-8.

    Python puts lone surrogates in file names that are not valid UTF-8.
    """
    return text.encode(errors="backslashreplace").decode()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

"""Words that the messages of every part need."""


def printable(text: str) -> str:
    """`text` on one line, with control, bidi and invisible characters spelled as Python would."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def text_of(content: bytes) -> str:
    return content.decode(errors="backslashreplace")


def well_formed(text: str) -> str:
    """With lone surrogates spelled out. Python makes them of file names that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

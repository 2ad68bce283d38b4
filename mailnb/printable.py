"""Keeps a sender's text from acting on a terminal or a log."""


def printable(text: str, limit: int = 200) -> str:
    """One line of at most `limit` characters, with control and format characters escaped."""
    if len(text) <= limit and text.isprintable():
        return text
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: limit + 1])
    return shown if len(shown) <= limit else shown[: limit - 1] + "…"

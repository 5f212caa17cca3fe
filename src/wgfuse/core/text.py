"""Text from elsewhere, made safe to print."""


def printable(text: str) -> str:
    """Text from a file, a hub or a peer must not send control codes to the terminal."""
    return "".join(filter(str.isprintable, text))

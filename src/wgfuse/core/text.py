"""Text from elsewhere, made safe to print."""


def printable(text: str) -> str:
    """Text from a file, a hub or a peer must not give the terminal orders."""
    return "".join(filter(str.isprintable, text))

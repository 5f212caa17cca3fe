"""`--bounds` and `--x0`, from text to what `minimize` takes."""

import ast
import re
from typing import Any

from typer.core import TyperCommand

MAX_REPEATS = 2**20

_FORM = "LOW:HIGH, as in 0:20, kp=0:20, n=1:9:int, rate=1e-4:1:log, or -5:5x10 for ten alike"


class GreedyCommand(TyperCommand):
    """Lets `--bounds` and `--x0` take all the values that follow, negative ones too."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled: list[str] = []
        flag = ""
        for arg in args:
            if arg in ("--bounds", "--x0"):
                flag = arg
            elif flag and re.match(r"[\[({]|([^\s=/\\-][^=]*=)?[-+]?([\d.]|inf|:)", arg):
                spelled[-1:] = [*(each for each in spelled[-1:] if each != flag), f"{flag}={arg}"]
                continue
            else:
                flag = ""
            spelled.append(arg)
        return super().parse_args(ctx, spelled)


def parse_bounds(texts: list[str]) -> Any:
    if (literal := _literal(texts, "--bounds")) is not None:
        return literal
    # With no colon in it, `0,20` is one pair.
    items = _items([text if ":" in text else text.replace(",", ":") for text in texts], "--bounds")
    bounds: list[tuple[Any, ...]] = []
    for name, text in items:
        body, count = re.fullmatch(r"(.*?)(?:[x*](\d{1,9}))?", text).groups("1")  # type: ignore[union-attr]
        try:
            low, high, *kinds = body.split(":")
            pair = [float(end) if end else None for end in (low, high)]
        except ValueError:
            raise ValueError(f"--bounds takes {_FORM}. It cannot read {text!r}.") from None
        if not 1 <= int(count) <= (1 if name else MAX_REPEATS):
            most = "once, as it has a name" if name else f"from 1 to {MAX_REPEATS:,} times"
            raise ValueError(f"In --bounds, {body} can be given {most}.")
        bounds += [(*pair, *kinds)] * int(count)
    return _named(items, bounds)


def parse_start(texts: list[str]) -> Any:
    if (literal := _literal(texts, "--x0")) is not None:
        return literal
    items = _items(texts, "--x0")
    try:
        return _named(items, [float(text) for _, text in items])
    except ValueError:
        raise ValueError(
            f"--x0 takes numbers, as in 4,1 or kp=4,kd=1. It cannot read {' '.join(texts)!r}."
        ) from None


def _literal(texts: list[str], flag: str) -> Any:
    """Reads bounds or a point that were pasted from Python. For other text it returns None."""
    text = " ".join(texts).strip()
    if not text.startswith(("[", "(", "{")):
        return None
    try:
        value = ast.literal_eval(text)
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        raise ValueError(f"{flag} starts as a Python literal, and is not one: {text}") from None
    return value


def _items(texts: list[str], flag: str) -> list[tuple[str, str]]:
    """Each value, with its name or an empty one."""
    items = [item.rpartition("=")[::2] for item in re.split(r"[,;\s]+", " ".join(texts)) if item]
    names = [name for name, _ in items]
    if any(names) and (not all(names) or len(set(names)) < len(names)):
        raise ValueError(f"In {flag}, give every parameter a name of its own, or give none a name.")
    return [(name, text) for name, text in items]


def _named(items: list[tuple[str, str]], values: list[Any]) -> Any:
    names = [name for name, _ in items if name]
    return dict(zip(names, values, strict=True)) if names else values

"""The argparse `type`s for numeric arguments."""

import argparse
import math
from collections.abc import Callable


def number(parse: Callable[[str], float], least: float, wanted: str) -> Callable[[str], float]:
    def checked(text: str) -> float:
        try:
            if least <= parse(text) < math.inf:
                return parse(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")

    return checked


def whole_numbers(least: int, wanted: str) -> Callable[[str], tuple[int, ...]]:
    """Return a `type` for a list such as `1,2,4`. A number that is repeated counts once."""
    one = number(int, least, wanted)
    return lambda text: tuple(dict.fromkeys(int(one(word)) for word in text.split(",")))

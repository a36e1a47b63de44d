"""An argparse `type` for numeric arguments."""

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

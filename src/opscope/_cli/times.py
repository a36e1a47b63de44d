"""The options `--since` and `--until`."""

import argparse
import re
import time
from datetime import datetime, timedelta, timezone

from opscope._errors import UsageError
from opscope._profile.history import MINUTE_NS
from opscope._profile.runs import utc_time
from opscope._profile.window import EARLIEST, LATEST, Window

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AMOUNT = r"(\d{1,12}(?:\.\d{1,9})?) ?([smhdw])"
_AGE = re.compile(rf"((?:{_AMOUNT} ?)+)(?:ago)?", re.ASCII)
_MOMENT = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)(?:[t ](\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?)?"
    r" ?(?:z|utc|([+-])(\d\d)(?::?([0-5]\d))?)?",
    re.ASCII,
)
_FORMS = "an age such as 90m, 2h or 7d, or a time in UTC such as 2026-03-01 or 2026-03-01T14:30"
_LAST_YEAR = 2200


def add_window_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--since", type=_time_ns, metavar="TIME", help=f"only the runs from then on: {_FORMS}")
    add("--until", type=_time_ns, metavar="TIME", help="only the runs before then")


def window_of(args: argparse.Namespace) -> Window | None:
    """Return the whole minutes that hold the time between `--since` and `--until`."""
    since_ns, until_ns = args.since, args.until
    if since_ns is None and until_ns is None:
        return None
    if since_ns is not None and until_ns is not None and since_ns >= until_ns:
        since, until = (f"{utc_time(ns):%Y-%m-%d %H:%M:%S} UTC" for ns in (since_ns, until_ns))
        raise UsageError(
            f"--since ({since}) must be before --until ({until}). An age counts back from now, "
            "as in --since 2h --until 1h"
        )
    return Window(
        EARLIEST if since_ns is None else since_ns // MINUTE_NS,
        LATEST if until_ns is None else -(-until_ns // MINUTE_NS),
    )


def _time_ns(text: str) -> int:
    plain = " ".join(text.split())
    if plain.lower() == "now":
        return time.time_ns()
    if found := _AGE.fullmatch(plain):  # Not in lower case: 1M may have been meant as a month.
        age_s = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_AMOUNT, found[1]))
        return max(time.time_ns() - round(age_s * 10**9), 0)
    if not (found := _MOMENT.fullmatch(plain.lower())):
        raise argparse.ArgumentTypeError(f"must be {_FORMS}, not {text!r}")
    *fields, sign, hours, minutes = found.groups("0")
    offset = timedelta(hours=int(hours), minutes=int(minutes))
    try:
        zone = timezone(-offset if sign == "-" else offset)
        moment = datetime(*map(int, fields), tzinfo=zone)  # type: ignore[arg-type, misc]
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time: {error}") from None
    if not 1970 <= moment.year <= _LAST_YEAR:
        raise argparse.ArgumentTypeError(f"must be between 1970 and {_LAST_YEAR}, not {text!r}")
    return int(moment.timestamp()) * 10**9

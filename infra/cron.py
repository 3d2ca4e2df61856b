"""Cron expressions and time zones, as a CronJob accepts them.

Cron libraries for Python accept more than Kubernetes does: seconds, `L`, `#`, and 7 for Sunday.
"""

import re
from calendar import monthrange
from zoneinfo import available_timezones

from gpuyard.infra.model import fold, suggest

MACROS = ("@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually")
# Each field's lowest and highest value, and the names of its values.
FIELDS = {
    "minute": (0, 59, ""),
    "hour": (0, 23, ""),
    "day": (1, 31, ""),
    "month": (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    "weekday": (0, 6, "sun mon tue wed thu fri sat"),
}
ITEM = re.compile(r"(?:[*?]|(\w{1,3})(?:-(\w{1,3}))?)(?:/([1-9]\d?))?", re.ASCII)
LEAP_YEAR = 2028


def expression(text: str) -> str:
    """An expression in its usual spelling, or a ValueError."""
    parts = fold(text).split()
    if len(parts) == 1 and parts[0] in MACROS:
        return parts[0]
    if len(parts) != len(FIELDS):
        raise ValueError(
            f'"{text:.60}" is not a cron expression; give {", ".join(FIELDS)}, '
            'as in "30 2 * * mon-fri", or @hourly, @daily, @weekly or @monthly'
        )
    _, _, days, months, _ = map(_values, FIELDS, parts)
    if parts[-1] in ("*", "?") and all(min(days) > monthrange(LEAP_YEAR, m)[1] for m in months):
        raise ValueError(f"those months have no day {min(days)}; choose an earlier day")
    return " ".join(parts)


def _values(field: str, text: str) -> set[int]:
    low, high, words = FIELDS[field]
    named = {word: n for n, word in enumerate(words.split(), low)}

    def number(word: str) -> int:
        return int(word) if word.isdigit() else named.get(word, -1)

    values: set[int] = set()
    for item in text.split(","):
        first, last, step = match.groups() if (match := ITEM.fullmatch(item)) else ("bad", "", "")
        start = number(first) if first else low
        end = number(last) if last else start if first and not step else high
        if not low <= start <= end <= high:
            also = f" ({words[:3]} to {words[-3:]})" if words else ""
            raise ValueError(
                f'"{item:.20}" is not a valid {field}; use {low} to {high}{also}, a rising range '
                "a-b, or *, with /n for every nth"
            )
        values.update(range(start, end + 1, int(step or 1)))
    return values


def time_zone(text: str) -> str:
    """A zone's name as the time zone database spells it, or a ValueError."""
    zones = {zone.lower(): zone for zone in available_timezones() - {"localtime", "Factory"}}
    if (key := fold(text).replace(" ", "_")) in zones:
        return zones[key]
    guess = suggest(text, zones.values())
    mend = guess if guess.endswith("?") else "give a name such as Europe/Berlin or UTC"
    raise ValueError(f'no such time zone "{text:.60}"; {mend}')

"""Quantities as the API server stores them. Another spelling shows as a change in previews."""


def _scaled(amount: int, base: int, suffixes: tuple[str, ...]) -> str:
    power = 0
    while amount and amount % base == 0 and power + 1 < len(suffixes):
        amount, power = amount // base, power + 1
    return f"{amount}{suffixes[power]}" if amount else "0"


def count(amount: int) -> str:
    return _scaled(amount, 1000, ("", "k", "M", "G"))


def millis(amount: int) -> str:
    return _scaled(amount, 1000, ("m", "", "k", "M"))


def mebibytes(amount: int) -> str:
    return _scaled(amount, 1024, ("Mi", "Gi", "Ti", "Pi"))

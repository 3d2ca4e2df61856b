"""Results go to standard output; progress and errors go to standard error."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import typer

INTERRUPTED = 130


def say(text: str) -> None:
    typer.secho(plain(text), err=True, dim=True)


def plain(text: str) -> str:
    """Without control characters: messages quote what other people wrote."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def print_json(value: Any, indent: int | None = 2) -> None:
    print(json.dumps(value, default=asdict, indent=indent), flush=True)


def table(header: str, rows: Iterable[Sequence[object]]) -> None:
    """Columns as kubectl prints them, which neither wrap nor truncate. `|` separates titles."""
    cells = [header.split("|"), *([plain(_cell(value)) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    first, *rest = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    typer.echo("\n".join([typer.style(first, bold=True), *rest]))


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def counted(number: float, unit: str) -> str:
    return f"{number:g} {unit.removesuffix('s') if number == 1 else unit}"


@contextmanager
def progress(prefix: str = "") -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal, and elsewhere a line for each step."""
    if not sys.stderr.isatty():
        yield lambda text: say(prefix + text)
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(prefix)) as spinner:
        yield lambda text: spinner.update(Text(plain(prefix + text)))


def fail(*lines: str) -> typer.Exit:
    for line in lines:
        typer.echo(typer.style("error: ", fg="red") + plain(line), err=True)
    return typer.Exit(1)


@contextmanager
def errors(interrupted: str = "") -> Iterator[None]:
    """Tell what went wrong in one line each, with a spec's keys spelled as options."""
    from gpuyard.client.cluster import ClientError
    from gpuyard.infra.model import SpecError

    try:
        yield
    except ClientError as error:
        raise fail(str(error)) from None
    except SpecError as error:
        raise fail(*map(_as_option, error.problems)) from None
    except KeyboardInterrupt:
        say(f"\nInterrupted. {interrupted}".rstrip())
        raise typer.Exit(INTERRUPTED) from None


def _as_option(problem: str) -> str:
    key, _, cause = problem.partition(": ")
    if not re.fullmatch(r"\w+([.[].*)?", key) or not cause:
        return problem
    key, _, within = key.partition("[")[0].partition(".")
    option = re.sub("[A-Z]", lambda c: f"-{c[0].lower()}", re.sub("Gib$|(?<=secret)s", "", key))
    return f"{'' if key == 'command' else '--'}{option} {within}".rstrip() + f": {cause}"

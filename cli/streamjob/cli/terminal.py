"""Prints untrusted text with its control characters escaped, to prevent terminal injection."""

import codecs
import json
import sys
from collections.abc import Iterable, Sequence

import click

from streamjob_api.text import escape_control_characters, escape_lines


def print_notice(message: str) -> None:
    click.echo(escape_control_characters(message), err=True)


def print_bytes(chunks: Iterable[bytes]) -> None:
    """Write `chunks` to stdout: unmodified to a pipe or a file, and escaped to a terminal."""
    if sys.stdout.isatty():
        for text in codecs.iterdecode(chunks, "utf-8", "backslashreplace"):
            click.echo(escape_lines(text), nl=False)
    else:
        try:
            sys.stdout.buffer.writelines(chunks)
        finally:
            sys.stdout.buffer.flush()


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[escape_control_characters(str(value)) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("   ".join(map(str.ljust, row, widths, strict=True)).rstrip())

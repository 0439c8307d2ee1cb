"""Standard output and error, the command's clock, and the exit statuses."""

import codecs
import io
import json
import os
import shlex
import sys
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from milptree.cli.keywords import as_flags, json_as_flags
from milptree.runtime.deadline import Deadline, interrupted

if TYPE_CHECKING:
    from milptree.core.options.solve import SolveOptions
    from milptree.core.result import Listener
    from milptree.report.sections import Report
    from milptree.runtime.run import Run

_CLOCK, _ARGUMENTS, _WARNINGS = "milptree.clock", "milptree.arguments", "milptree.warnings"
_IN_ASCII = str.maketrans(
    {
        "├": "|",
        "│": "|",
        "└": "`",
        "─": "-",
        "→": ">",
        "×": "x",
        "…": "...",
        "λ": "lambda",
        "≤": "<=",
        "≥": ">=",
    }
)


class Status(IntEnum):
    """The exit statuses other than 0."""

    CONTRADICTION = 1
    BAD_INPUT = 2
    NO_TREE = 3
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def allow_any_encoding() -> None:
    """Make the streams write an ASCII substitute for a character that they cannot encode."""

    def substitute(error: UnicodeError) -> tuple[bytes, int]:
        assert isinstance(error, UnicodeEncodeError)
        text = error.object[error.start : error.end].translate(_IN_ASCII)
        return text.encode("ascii", "backslashreplace"), error.end

    codecs.register_error("milptree", substitute)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="milptree")


def say(message: str, label: str = "", colour: str | None = None) -> None:
    """Print one line on standard error, with control characters escaped."""
    from milptree.report.wording import printable

    lead = click.style(f"{label}: ", fg=colour, bold=True) if label else ""
    # The live display replaces sys.stderr, so that lines appear above it.
    click.echo(lead + printable(" ".join(message.splitlines())), file=sys.stderr)


def show(report: "Report") -> None:
    """Print a report: styled on a terminal, and plain and unwrapped in a pipe."""
    from rich.console import Console

    from milptree.report.terminal import as_plain_text, for_terminal

    console = Console(markup=False, highlight=False, emoji=False)
    if console.is_terminal:
        console.print(for_terminal(report, as_flags))
    else:
        click.echo(as_plain_text(report, as_flags), file=sys.stdout)


def print_json(value: Any) -> None:
    """Print one JSON object, with `null` for an infinity."""
    from milptree.storage.model_file import plain

    click.echo(json.dumps(json_as_flags(plain(value)), indent=2, allow_nan=False))


def record_start(context: click.Context, arguments: list[str]) -> None:
    context.meta.update({_CLOCK: Deadline(), _ARGUMENTS: tuple(arguments)})


def warnings_given(context: click.Context | None = None) -> list[str]:
    """The list of the command's warnings so far."""
    given: list[str] = (context or click.get_current_context()).meta.setdefault(_WARNINGS, [])
    return given


def command_line() -> str:
    """The running command, quoted for a shell, with only the names of its files."""
    return shlex.join(["milptree", *map(without_folders, _arguments())])


def without_folders(text: str) -> str:
    """`text` with each path that the command was given cut to its last part, for sharing."""
    values = {each.partition("=")[2] if each.startswith("--") else each for each in _arguments()}
    for value in sorted(values, key=len, reverse=True):
        if (path := Path(value)).name and path.parent != Path() and os.path.isdir(path.parent):  # noqa: PTH112
            text = text.replace(value, path.name).replace(str(path), path.name)
    return text


def _arguments() -> tuple[str, ...]:
    return tuple(click.get_current_context().meta.get(_ARGUMENTS, ()))


def elapsed() -> float:
    """Seconds since the command started, without any wait for the compiler."""
    return float(click.get_current_context().meta.setdefault(_CLOCK, Deadline()).elapsed)


def seconds_left(time_limit: float | None) -> float | None:
    """What remains of a time limit that runs from the command's start."""
    return None if time_limit is None else max(0.0, time_limit - elapsed())


def start_run(options: "SolveOptions", progress: "Listener | None" = None) -> "Run":
    """The command's run, whose time limit counts from the command's start."""
    from milptree.runtime.run import Run

    run = Run.of(replace(options, time_limit=seconds_left(options.time_limit)), progress)
    return replace(run, n_searches=1)


def finish(*, has_tree: bool = True, has_contradiction: bool = False) -> None:
    """Exit with the status that applies, if any. Call it inside `graceful_interrupt`."""
    if has_contradiction:
        raise click.exceptions.Exit(Status.CONTRADICTION)
    if interrupted():
        raise click.exceptions.Exit(Status.INTERRUPTED)
    if not has_tree:
        raise click.exceptions.Exit(Status.NO_TREE)

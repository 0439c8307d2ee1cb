"""How an option is declared, and the checks that options share."""

import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from milptree.core.errors import InputError, unknown_name

MAX_DEPTH = 32  # of a limit on the depth
MAX_SAVED_DEPTH = 100  # of a tree in a file, which may have been fitted with no limit

# Sections of a command's help.
TREE_SECTION = "The tree"
SOLVING_SECTION = "Solving"
METHODS_SECTION = "Approximate methods"
BNB_SECTION = "For bnb"
MIP_SECTION = "For cpsat, highs and pyomo"
GREEDY_SECTION = "For greedy"
READING_SECTION = "Reading the file"
TESTING = "Testing"
SOLVE_SECTIONS = (SOLVING_SECTION, METHODS_SECTION, BNB_SECTION, MIP_SECTION, GREEDY_SECTION)

Check = Callable[[str, Any], None]  # takes a name and a value, and raises InputError


def option(
    default: Any,
    help_text: str,
    check: Check | None = None,
    choices: tuple[str, ...] = (),
    *,
    section: str = SOLVING_SECTION,
    flag: str | None = None,
    metavar: str | None = None,
    python_help: str = "",
    is_local: bool = False,
) -> Any:
    """A field of `Options`. It may be None, unchecked, if its type allows that.

    `section`, `flag` and `metavar` are for a command's help. By default the flag is the field's
    name with hyphens. `python_help` is added to the help in docstrings only. An option that
    `is_local`, such as a path or an address, stays out of model files.
    """
    about = {"help": help_text, "check": check, "choices": choices, "python_help": python_help}
    on_command_line = {"section": section, "flag": flag, "metavar": metavar}
    return field(default=default, metadata=about | on_command_line | {"is_local": is_local})


@dataclass(frozen=True)
class Options:
    """The base of dataclasses whose fields come from `option`. It runs their checks."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value, about = getattr(self, each.name), each.metadata
            if value is each.default or (value is None and "None" in str(each.type)):
                continue
            if callable(value) and "Callable" in str(each.type):
                continue
            if each.type is bool and (hasattr(value, "__len__") or value not in (True, False)):
                raise InputError(f"`{each.name}` must be True or False, not {value!r}")
            if about["choices"] and value not in about["choices"]:
                raise unknown_name(f"`{each.name}`", value, about["choices"])
            if about["check"]:
                about["check"](each.name, value)


def fields_in(options: type[Options], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return those keywords that are fields of a class of options."""
    return {name: keywords[name] for name in options.__dataclass_fields__ if name in keywords}


def describe(options: type[Options]) -> str:
    """The options as entries of a docstring's parameter list."""
    lines = []
    for each in fields(options):
        about = each.metadata
        choices = ", ".join(f'"{choice}"' for choice in about["choices"])
        text = f"{about['help']} {about['python_help']}"
        if about["section"] in (BNB_SECTION, MIP_SECTION, GREEDY_SECTION):
            text = f"{about['section']}: {text[0].lower()}{text[1:]}"
        lines.append(f"{each.name} : {choices}" if choices else each.name)
        lines += textwrap.wrap(text, 96, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)


def number_check(kind: type, wanted: str, accepts: Callable[[Any], bool]) -> Check:
    """A check that a value is a number of `kind` which `accepts` takes.

    The name given to the check is a keyword, which it puts in backticks, or else a phrase.
    """

    def check(name: str, value: Any) -> None:
        if isinstance(value, bool) or not isinstance(value, kind) or not accepts(value):
            subject = f"`{name}`" if name.isidentifier() else name
            raise InputError(f"{subject} must be {wanted}, not {value!r}")

    return check


at_least_zero = number_check(Real, "a finite number, 0 or more", lambda x: 0 <= x < math.inf)
above_zero = number_check(Real, "a finite number above 0", lambda x: 0 < x < math.inf)
a_count = number_check(Integral, "a whole number, 1 or more", lambda x: x >= 1)
two_or_more = number_check(Integral, "a whole number, 2 or more", lambda x: x >= 2)
a_probability = number_check(Real, "above 0 and below 1", lambda x: 0 < x < 1)
a_time_limit = number_check(Real, "a number of seconds, 0 or more", lambda x: x >= 0)
a_seed = number_check(Integral, "a whole number from 0 to 2^31 - 1", lambda x: 0 <= x < 2**31)
a_whole_number = number_check(Integral, "a whole number, 0 or more", lambda x: x >= 0)
_DEPTHS = f"a whole number from 0 to {MAX_DEPTH}"
a_depth = number_check(Integral, _DEPTHS, lambda x: 0 <= x <= MAX_DEPTH)


def workers_or_scheduler(workers: int | None, scheduler: Any) -> None:
    """Refuse local workers beside a Dask scheduler."""
    if scheduler is not None and workers not in (None, 1):
        raise InputError("a scheduler brings its own workers; give `scheduler` or `workers`")

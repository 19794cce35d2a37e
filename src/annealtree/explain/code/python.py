"""A model as the source of a Python function that needs only the standard library."""

import inspect
import keyword
import re
import struct
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from annealtree.core.pairs import Pair
from annealtree.explain.code import python_runtime
from annealtree.explain.code.logic import Cases, Program, Term, Test, columns_read
from annealtree.tables.column import Column
from annealtree.tables.missing import TAGGED, tagged_nan

# The line that an export needs if its code matches the pattern.
_IMPORTS = {
    r"\bmath\.": "import math",
    r"\bre\.": "import re",
    r"\bstruct\.": "import struct",
    r"\b(datetime|timedelta)\b": "from datetime import datetime, time, timedelta",
    r"\bFraction\(": "from fractions import Fraction",
    r"\bAny\b": "from typing import Any",
}
_RESERVED = frozenset({"row", "datetime", "timedelta", *keyword.kwlist})
_INDENT = "    "
_Names = dict[int | Pair | Term, str]


def _literal(value: Any) -> str:
    if isinstance(value, datetime):
        return f"datetime.fromisoformat({str(value).removesuffix(' 00:00:00')!r})"
    return repr(value).removeprefix("datetime.") if isinstance(value, timedelta) else repr(value)


def _reading(column: Column) -> str:
    if column.kind in ("category", "ordered"):
        words = [v for v in column.levels if isinstance(v, str) and v in TAGGED and v]
        if nans := {struct.pack(">d", tagged_nan(word)).hex(): word for word in words}:
            return f"_read_word(row, {column.name!r}, {column.levels!r}, {nans!r})"
        return f"_read_level(row, {column.name!r}, {column.levels!r})"
    if column.kind == "date":
        return f"_read_date(row, {column.name!r}, zone={column.utc})"
    if column.kind == "number" and column.spelling.decimal == ",":
        return f"_read_number(row, {column.name!r}, point=False)"  # "2.000" was two thousand
    kind = "number" if column.kind == "empty" else column.kind
    return f"_read_{kind}(row, {column.name!r})"


def _variables(program: Program) -> tuple[_Names, list[str]]:
    """Name each column, formula and term. Return the names, and the lines that set them."""
    tests = program.tests()
    names: _Names = {}
    lines = []

    def assign(subject: int | Pair | Term, wish: str, code: str) -> None:
        name = "_".join(re.findall(r"[a-z0-9]+", wish.lower()))
        name = name if name[:1].isalpha() else f"x{name}"
        while name in _RESERVED or name in names.values():
            name += f"_{len(names)}"
        names[subject] = name
        lines.append(f"{name} = {code}")

    for position, column in columns_read(program.schema, tests).items():
        assign(position, column.name, _reading(column))
        if column.codes:
            lines.append("{0} = None if {0} in {1} else {0}".format(names[position], column.codes))
    for pair in dict.fromkeys(test.subject for test in tests):
        if isinstance(pair, Pair):
            first, second = names[pair.first], names[pair.second]
            if pair.slope is None:
                assign(pair, f"{first} over {second}", f"_ratio({first}, {second})")
            else:
                code = f"_weighted_sum({first}, {float(pair.slope)!r}, {second})"
                assign(pair, f"{first} and {second}", code)
    for term in dict.fromkeys(program.terms):
        name = names[term.feature]
        assign(term, f"{name} term", _amount(term, name, program.schema[term.feature]))
    return names, lines


def _amount(term: Term, name: str, column: Column) -> str:
    if (trend := term.trend) is None:
        cases = (f"{n!r} if {_condition(test, name, False)} else " for test, n in term.amounts)
        return "".join(cases) + "0.0"
    value = name if column.kind == "number" else f"_seconds({name})"
    scale = f"centre={trend.centre!r}, low={trend.low!r}, high={trend.high!r}"
    steps = f"_steps({value}, {scale}, unit={trend.unit!r})"
    return f"{term.amounts[0][1]!r} * " + (
        f"_doublings({value}, {scale})" if trend.form == "log" else steps
    )


def _result(program: Program, leaf: int, names: _Names) -> str:
    terms = (names[term] for term in program.terms if leaf in term.leaves)
    total = " + ".join([repr(program.results[leaf]), *terms])
    if isinstance(program.finish, tuple):
        return f"{program.finish[1]!r} if {total} > 0 else {program.finish[0]!r}"
    return total if program.finish == "sum" else f"_as_{program.finish}({total})"


def _condition(test: Test, name: str, bracket: bool) -> str:
    if test.value is None:
        if (test.sign == "always") == test.missing:
            return str(test.missing)
        return f"{name} is None" if test.missing else f"{name} is not None"
    code = f"{name} {test.sign} {_literal(test.value)}"
    if test.sign == ("not in" if test.missing else "in"):
        return code  # None is in no list of levels
    if not test.missing:
        return f"{name} is not None and {code}"
    return f"({name} is None or {code})" if bracket else f"{name} is None or {code}"


def _statements(program: Program, cases: Cases, names: _Names) -> Iterator[str]:
    for tests, then in cases.cases:
        conditions = (_condition(test, names[test.subject], len(tests) > 1) for test in tests)
        yield f"if {' and '.join(conditions)}:"
        yield from (_INDENT + line for line in _statements(program, then, names))
    yield f"return {_result(program, cases.otherwise, names)}"


def _helpers(program: Program, assignments: list[str]) -> list[str]:
    """Return the source of the functions that a program calls, and of those that these call."""
    sources = {
        name: inspect.getsource(function)
        for name, function in vars(python_runtime).items()
        if name.startswith("_") and inspect.isfunction(function)
    }
    needed = {line.partition(" = ")[2].partition("(")[0] for line in assignments}
    needed.add(f"_as_{program.finish}")
    for term in program.terms:
        if term.trend is not None:
            needed.add("_doublings" if term.trend.form == "log" else "_steps")
            needed |= set() if program.schema[term.feature].kind == "number" else {"_seconds"}
    for name in reversed(sources):  # each calls only those above it
        if name in needed:
            needed |= set(re.findall(r"\b(_\w+)\(", sources[name]))
    return [source for name, source in sources.items() if name in needed]


def export_python(program: Program) -> str:
    """Write a module that defines `predict(row)`."""
    program.warn_of_codes()
    names, assignments = _variables(program)
    helpers = _helpers(program, assignments)
    imports = [line for use, line in _IMPORTS.items() if re.search(use, "".join(helpers))]
    about = f"Return the {program.meaning}, for a dict of values by column name. {program.remark}"
    about = about.strip().replace("\\", "\\\\").replace('"', '\\"')
    body = [
        f'"""{about}"""',
        *assignments,
        *_statements(program, program.cases, names),
    ]
    head = '"""A fitted model, exported by annealtree. Give None for a missing value."""\n'
    head += "\n" * bool(imports) + "".join(f"{line}\n" for line in imports)
    predict = "def predict(row):\n" + "".join(f"{_INDENT}{line}\n" for line in body)
    return "\n\n".join([head, predict, *helpers])

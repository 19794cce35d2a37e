"""A model as one SQL expression. `sql_dialects.py` has what differs between databases."""

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta

from annealtree.core.cautions import warn
from annealtree.core.pairs import Pair
from annealtree.core.slopes import MOST_LOG
from annealtree.explain.code.logic import Cases, Program, Term, Test, columns_read
from annealtree.explain.code.sql_dialects import DIALECTS, MICROSECONDS, Dialect, is_text
from annealtree.tables.column import Level, listed
from annealtree.tables.schema import Schema

_INDENT = "  "


def _check_names(dialect: Dialect, schema: Schema, read: list[int]) -> None:
    """Refuse a name that the database would take for another column's."""
    alike: dict[bytes, list[str]] = {}
    for name in schema.names:
        alike.setdefault(dialect.fold(name), []).append(name)
    for position in read:
        if len(names := alike[dialect.fold(schema[position].name)]) > 1:
            raise ValueError(
                f"{dialect.name} cannot tell the columns {listed(names)} apart. Rename one, and "
                "fit again."
            )


def _read_units(given: str | Mapping[str, str] | None, schema: Schema) -> dict[str, str]:
    """Return `duration_unit` by column."""
    if given is None:
        return {}
    durations = [column.name for column in schema if column.kind == "duration"]
    for unit in given.values() if isinstance(given, Mapping) else [given]:
        if not isinstance(unit, str) or unit not in MICROSECONDS:
            raise ValueError(
                f"duration_unit must be one of {listed(list(MICROSECONDS), 7)}, or a dict of them "
                f"by column, not {unit!r}."
            )
    if not isinstance(given, Mapping):
        return dict.fromkeys(durations, given)
    if strays := [name for name in given if str(name) not in durations]:
        raise ValueError(
            f"duration_unit names {listed(strays)}, but the durations are {durations}."
        )
    return {str(name): unit for name, unit in given.items()}


def _condition(dialect: Dialect, schema: Schema, test: Test) -> str:
    subject = test.subject
    if isinstance(subject, Pair):
        first, second = (dialect.number(schema[j]) for j in test.columns)
        if subject.slope is None:
            value = dialect.ratio(first, second)
        else:
            value = dialect.weighted_sum(first, float(subject.slope), second)
    else:
        value = dialect.value(schema[subject], test.value)
    if test.value is None:
        if (test.sign == "always") == test.missing:
            return dialect.literal(test.missing)
        return f"{value} IS {'NULL' if test.missing else 'NOT NULL'}"
    if isinstance(test.value, tuple):
        assert not isinstance(subject, Pair)
        as_text = is_text(schema[subject])
        levels = (str(v) if as_text else int(v) if isinstance(v, bool) else v for v in test.value)
        code = f"{value} {test.sign.upper()} ({', '.join(map(dialect.literal, levels))})"
    else:
        code = f"{value} {test.sign} {dialect.threshold(test.value)}"
    # A comparison with NULL is NULL, which WHEN takes as false.
    return f"COALESCE({code}, {dialect.literal(True)})" if test.missing else code


def _lines(
    dialect: Dialect, schema: Schema, cases: Cases, results: dict[int, str]
) -> Iterator[str]:
    """Yield what lies between CASE and END."""
    for tests, then in cases.cases:
        when = f"WHEN {' AND '.join(_condition(dialect, schema, test) for test in tests)} THEN"
        if then.cases:
            yield f"{when} CASE"
            yield from (_INDENT + line for line in _lines(dialect, schema, then, results))
            yield "END"
        else:
            yield f"{when} {results[then.otherwise]}"
    yield f"ELSE {results[cases.otherwise]}"


def _case(lines: list[str]) -> str:
    return "CASE\n" + "".join(f"{_INDENT}{line}\n" for line in lines) + "END"


def _choice(dialect: Dialect, program: Program, results: dict[int, str], guards: list[str]) -> str:
    """Write the expression that gives the result of a row's leaf."""
    if not program.cases.cases:
        return f"({results[program.cases.otherwise]})"
    return _case([*guards, *_lines(dialect, program.schema, program.cases, results)])


def _literals(dialect: Dialect, values: Mapping[int, Level]) -> tuple[dict[int, str], bool]:
    """Write the results of a CASE, which must have one type. Say whether that is a float."""
    types = set(map(type, values.values()))
    if len(types) > 1 and types != {int, float}:
        return {key: dialect.literal(str(value)) for key, value in values.items()}, False
    return {key: dialect.literal(value) for key, value in values.items()}, float in types


def _amount(dialect: Dialect, schema: Schema, term: Term) -> str:
    """Write what a term adds. It is never NULL."""
    if term.trend is None:
        whens = (
            f"WHEN {_condition(dialect, schema, test)} THEN {dialect.literal(amount)} "
            for test, amount in term.amounts
        )
        return f"CASE {''.join(whens)}ELSE 0 END"
    value = dialect.measured(schema[term.feature])
    amount = f"{dialect.literal(term.amounts[0][1])} * {dialect.steps(value, term.trend)}"
    return f"CASE WHEN {value} IS NULL THEN 0 ELSE {amount} END"


def _sum(dialect: Dialect, program: Program) -> str:
    """Add the terms to the leaf's result. Those that all leaves share are written once."""
    amounts = [(term.leaves, _amount(dialect, program.schema, term)) for term in program.terms]
    every = set(program.results)
    results = {
        leaf: " + ".join([dialect.literal(start), *(a for of, a in amounts if leaf in of < every)])
        for leaf, start in program.results.items()
    }
    shared = [amount for leaves, amount in amounts if leaves == every]
    return dialect.as_float("\n+ ".join([_choice(dialect, program, results, []), *shared]))


def _finished(dialect: Dialect, finish: str | tuple[Level, ...], total: str) -> str:
    """Turn the sum into the answer, as `Program` describes."""
    if isinstance(finish, tuple):
        labels, floats = _literals(dialect, dict(enumerate(finish)))
        code = f"CASE WHEN {total} > 0 THEN {labels[1]} ELSE {labels[0]} END"
        return dialect.as_float(code) if floats else code
    # PostgreSQL would stop at an exp() that overflows or underflows. exp(6) makes a risk of 1.
    ratio = f"exp({dialect.held(total, -MOST_LOG, 6.0 if finish == 'risk' else MOST_LOG)})"
    chance = f"1 / (1 + 1 / {ratio})"
    return {"sum": total, "ratio": ratio, "chance": chance, "risk": f"1 - exp(-{ratio})"}[finish]


def export_sql(
    program: Program, dialect_name: str, duration_unit: str | Mapping[str, str] | None = None
) -> str:
    """Write an expression over columns that are named as in the fit."""
    if not isinstance(dialect_name, str) or dialect_name not in DIALECTS:
        raise ValueError(f"dialect must be one of {listed(list(DIALECTS))}, not {dialect_name!r}.")
    schema, tests = program.schema, program.tests()
    dialect = DIALECTS[dialect_name](_read_units(duration_unit, schema))
    read = columns_read(schema, tests)
    _check_names(dialect, schema, list(read))
    program.warn_of_codes()
    timed = [
        schema[j].name for test in tests if isinstance(test.value, timedelta) for j in test.columns
    ]
    sloped = (schema[term.feature] for term in program.terms if term.trend)
    timed += [column.name for column in sloped if column.kind == "duration"]
    if dialect.assumed_unit and (untold := sorted(set(timed).difference(dialect.units))):
        warn(
            f"{dialect.name} has no type for durations, so a number in {listed(untold)} is taken "
            "for seconds. DataFrame.to_sql stores a count of the column's own unit, such as "
            f"X[{untold[0]!r}].dt.unit. Pass that as duration_unit, or 's' to confirm."
        )
    # A category that is tested only for being missing may hold anything.
    kept = [c for c in read.values() if c.levels or c.kind not in ("category", "ordered")]
    guards = [f"WHEN {fault} THEN NULL" for column in kept for fault in dialect.faults(column)]
    if program.terms:
        code = _finished(dialect, program.finish, _sum(dialect, program))
        code = _case([*guards, f"ELSE {code}"]) if guards else f"({code})"
    else:
        results, floats = _literals(dialect, program.results)
        code = _choice(dialect, program, results, guards)
        code = dialect.as_float(code) if floats else code
    # Words alone, so that no name can end the comment or pass for a driver's placeholder.
    remark = re.sub(r"[^\w .,]", " ", program.remark)
    return f"{code} /* {remark} */" if remark else code

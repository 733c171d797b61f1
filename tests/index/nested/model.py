"""What the values of JSON events mean, in plain Python. It shares no code with the product.

A condition is true, false or unknown (None) for each event. Where the manual leaves the answer
open, it is OPEN, and only the tables are compared with each other.
"""

import json
import operator
import re
from datetime import UTC, datetime
from typing import NamedTuple

OPEN = "open"
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def reached(value, steps):
    """All that a path reaches, other than nulls. It goes through lists, but not yet into one."""
    if not steps or value is None:
        return [] if value is None else [value]
    if isinstance(value, list):
        return [found for item in value for found in reached(item, steps)]
    if not isinstance(value, dict):
        return []
    alike = [key for key in value if key.lower() == steps[0].lower()]
    key = steps[0] if steps[0] in value else alike[0] if len(alike) == 1 else None
    return reached(value.get(key), steps[1:])


def leaves(values):
    """The values, with each list replaced by what it holds."""
    return [
        leaf
        for value in values
        for leaf in (leaves(value) if isinstance(value, list) else [value])
        if leaf is not None
    ]


def crosses_a_list(value, steps):
    prefixes = (reached(value, steps[:n]) for n in range(len(steps) + 1))
    return any(isinstance(found, list) for each in prefixes for found in each)


def is_number(value):
    return type(value) in (int, float)


def as_number(value):
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return json.loads(value)
    return value if is_number(value) else None


def as_time(value):
    if not (isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", value)):
        return None
    time = datetime.fromisoformat(value)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def compare(value, sign, constant):
    """One value against one constant."""
    if isinstance(value, dict):
        return False if sign == "=" else None
    if isinstance(constant, bool) and sign != "=" and not isinstance(value, bool):
        return OPEN
    if as_time(constant):
        pair = as_time(value), as_time(constant)
        if pair[0] is None:
            return False if sign == "=" else OPEN
    elif type(value) is type(constant) and not is_number(value):
        if as_time(value) and sign != "=":
            return OPEN
        pair = value, constant
    else:
        pair = as_number(value), as_number(constant)
    if None in pair:
        return False if sign == "=" else None
    return pair[0] == pair[1] if sign == "=" else _ORDERS[sign](*pair)


def any_of(truths):
    truths = list(truths)
    return next((each for each in (True, OPEN, None) if each in truths), False)


def all_of(truths):
    return negated(any_of(map(negated, truths)))


def negated(truth):
    return truth if truth in (None, OPEN) else not truth


def literal(constant):
    return f"'{constant}'" if isinstance(constant, str) else json.dumps(constant)


class Condition(NamedTuple):
    steps: tuple[str, ...]
    sign: str  # A comparison, "!=", "IN", "BETWEEN" or "IS NULL".
    constants: tuple
    negate: bool

    def sql(self, prefix=""):
        written = list(map(literal, self.constants))
        forms = {"IN": f"({', '.join(written)})", "BETWEEN": " AND ".join(written), "IS NULL": ""}
        text = f"{prefix}{'.'.join(self.steps)} {self.sign} {forms.get(self.sign, written[0])}"
        return f"NOT ({text})" if self.negate else text

    def truth(self, event):
        found = reached(event, self.steps)
        if self.sign == "IS NULL":
            truth = not found
        elif not found:
            truth = OPEN if crosses_a_list(event, self.steps) else None
        else:
            truth = any_of(map(self._holds_for, leaves(found)))
            if truth is None and crosses_a_list(event, self.steps):
                truth = OPEN  # No value meets it, but some might.
        return negated(truth) if self.negate != (self.sign == "!=") else truth

    def _holds_for(self, value):
        first, second = self.constants
        if self.sign == "BETWEEN":
            return all_of([compare(value, ">=", first), compare(value, "<=", second)])
        if self.sign == "IN":
            return any_of(compare(value, "=", each) for each in self.constants)
        return compare(value, self.sign.lstrip("!"), first)


def kind_of(value):
    return "number" if is_number(value) else "time" if as_time(value) else type(value)


def may_refuse(events, condition):
    """A path that holds nothing of the constant's kind may be taken for a mistake."""
    held = [leaf for event in events for leaf in leaves(reached(event, condition.steps))]
    if condition.sign == "IS NULL":
        return not held
    return kind_of(condition.constants[0]) not in map(kind_of, held)


def is_cast(events, condition):
    """Whether the path has one type, to which SQL casts a constant: '007' to 7, or 1 to true."""
    held = {kind_of(leaf) for event in events for leaf in leaves(reached(event, condition.steps))}
    if held == {bool}:
        return not isinstance(condition.constants[0], bool)
    exact = [is_number(c) or type(as_number(c)) is int for c in condition.constants]
    return held == {"number"} and not all(exact)


def standard(value):
    """A value of a column. One that is not nested may have taken its type's spelling."""
    if isinstance(value, dict | list):
        return json.dumps(value)
    return kind_of(value), as_time(value) or value

"""Sigma as its specification reads, on one parsed event at a time. It does not use pySigma."""

import fnmatch
import ipaddress
import json
import operator
import re
from contextlib import suppress

ORDERS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


def matches(detection, event):
    names = [name for name in detection if name != "condition"]
    truths = {name: selects(detection[name], event) for name in names}

    def of(found):
        chosen = fnmatch.filter(names, "*" if found[2] == "them" else found[2])
        return str((all if found[1] == "all" else any)(truths[name] for name in chosen))

    condition = re.sub(r"\b(1|all) of ([\w*]+)", of, detection["condition"])
    return eval(re.sub(r"\w+", lambda word: str(truths.get(word[0], word[0])), condition))


def selects(selection, event):
    if isinstance(selection, dict):
        return all(field_is(key, wanted, event) for key, wanted in selection.items())
    if isinstance(selection, list):
        return any(selects(each, event) for each in selection)
    return field_is("", selection, event)


def field_is(key, wanted, event):
    name, *modifiers = key.split("|")
    if name:
        values = list(reached(event, name.split(".")))
    else:
        values, modifiers = list(leaves(event)), [*modifiers, "contains"]
    tests = (passes(values, each, modifiers, event) for each in listed(wanted))
    return all(tests) if "all" in modifiers else any(tests)


def passes(values, wanted, modifiers, event):
    if "exists" in modifiers or wanted in (None, "*"):
        return bool(values) == bool(wanted)
    values = [each for value in values for each in flat(value) if each is not None]
    if "fieldref" in modifiers:
        others = [
            text(each).lower() for own in reached(event, wanted.split(".")) for each in flat(own)
        ]
        return any(text(each).lower() in others for each in values)
    if "cidr" in modifiers:
        return any(is_in(each, wanted) for each in values)
    if "re" in modifiers:
        flags = "".join(each for each in modifiers if len(each) == 1)
        return any(re.search(f"(?{flags}:{wanted})", text(each)) for each in values)
    if type(wanted) in (int, float) and "contains" not in modifiers:
        compare = next((ORDERS[each] for each in modifiers if each in ORDERS), operator.eq)
        numbers = (text(each) for each in values)
        return any(
            compare(float(n), wanted)
            for n in numbers
            if re.fullmatch(r"-?[\d.]+", n) and n.count(".") < 2
        )
    pieces = re.findall(r"\\[*?\\]|.", text(wanted), re.DOTALL)
    pattern = "".join({"*": ".*", "?": "."}.get(each) or re.escape(each[-1]) for each in pieces)
    pattern = ".*" * bool({"contains", "endswith"} & {*modifiers}) + pattern
    pattern += ".*" * bool({"contains", "startswith"} & {*modifiers})
    flags = re.DOTALL if "cased" in modifiers else re.DOTALL | re.IGNORECASE
    return any(re.fullmatch(pattern, text(each), flags) for each in values)


def reached(value, steps):
    if not steps:
        yield from [] if value is None else [value]
    elif isinstance(value, str) and value[:1] in ("{", "["):
        with suppress(ValueError):
            yield from reached(json.loads(value), steps)
    elif isinstance(value, list):
        for each in value:
            yield from reached(each, steps)
    elif isinstance(value, dict):
        keys = [key for key in value if key.lower() == steps[0].lower()]
        if steps[0] in value or len(keys) == 1:
            yield from reached(value[steps[0] if steps[0] in value else keys[0]], steps[1:])


def leaves(value):
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves(each)
    elif type(value) in (str, int, float):
        yield value


def flat(value):
    return [each for own in value for each in flat(own)] if isinstance(value, list) else [value]


def listed(value):
    return value if isinstance(value, list) else [value]


def text(value):
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def is_in(value, network):
    try:
        return isinstance(value, str) and ipaddress.ip_address(value) in ipaddress.ip_network(
            network
        )
    except ValueError:
        return False

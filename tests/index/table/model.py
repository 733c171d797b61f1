"""A table as a dict of rows, with values and filters for whatever columns it has."""

import json
from dataclasses import dataclass, field, replace

# The kind that a column gets when data brings it. Renames may then give it any of these names.
FIRST_KINDS = {"v": "int", "w": "int", "s": "text", "u": "unique", "tags": "list", "o": "object"}
TYPE_NAMES = {"int": "int64", "float": "float64", "digits": "string", "text": "string"}


def value_of(kind, n, load, drifts):
    """Return a value of a kind for the number `n`. With `drifts`, its column must change type."""
    if n % 5 == 4:
        return None
    secret = f"load{load:04}"
    match kind:
        case "int" | "float":
            return n % 4 + (0.5 if drifts else 2**40 * (n % 7 == 6))
        case "digits":
            return str(n % 4)
        case "text":
            return f"word{n % 3} {secret}"
        case "unique":
            return f"word{n % 3} {secret}row{n:04}"
        case "list":
            return [f"word{n % 3}", secret]
    if drifts:
        return [n] if load % 2 else {"a": n % 3, "b": secret, f"c{load}": 1}
    return {"a": n % 3, "b": secret}


def _at(value, step):
    return value.get(step) if isinstance(value, dict) else None


def filters_on(name, kind):
    """Return filters on a column, each with a test of a value that is not null."""
    match kind:
        case "int" | "float":
            return {
                f"{name} = 1": lambda x: x == 1,
                f"NOT {name} = 1": lambda x: x != 1,
                f"{name} > 1.2": lambda x: x > 1.2,
            }
        case "digits":
            return {f"{name} = '1'": lambda x: x == "1", f"{name} > '1'": lambda x: x > "1"}
        case "text" | "unique":
            one = "word1 load0001row0001"
            return {
                f"search({name}, 'word1')": lambda x: x.startswith("word1"),
                f"{name} LIKE '%d2 l%'": lambda x: x.startswith("word2"),
                f"{name} IN ('{one}', 'word0 load0002')": lambda x: x in (one, "word0 load0002"),
            }
        case "list":
            return {f"list_contains({name}, 'word1')": lambda x: "word1" in x}
    return {
        f"{name}.a = 1": lambda x: _at(x, "a") == 1,
        f"{name}.b > 'load0002'": lambda x: (_at(x, "b") or "") > "load0002",
    }


@dataclass(frozen=True)
class State:
    """One version. `rows` is in id order, and a row has no entry for a null."""

    kinds: dict = field(default_factory=dict)
    rows: dict = field(default_factory=dict)
    receipts: dict = field(default_factory=dict)
    files: frozenset = frozenset()

    def filters(self):
        found = {"TRUE": lambda row: True, "k BETWEEN 3 AND 8": lambda row: 3 <= row["k"] <= 8}
        found["k = 2"] = lambda row: row["k"] == 2
        for name, kind in self.kinds.items():
            found[f"{name} IS NULL"] = lambda row, name=name: name not in row
            for text, test in filters_on(name, kind).items():
                found[text] = lambda row, name=name, test=test: name in row and test(row[name])
        return found

    def matching(self, where):
        test = self.filters()[where]
        return {row_id: row for row_id, row in self.rows.items() if test(row)}

    def has_values(self, name):
        return any(name in row for row in self.rows.values())

    def with_rows(self, change):
        return replace(self, rows={row_id: change(row) for row_id, row in self.rows.items()})

    def plain(self, found):
        """Return rows that a table gave as the model has them."""
        return [{n: self._plain(n, x) for n, x in row.items() if x is not None} for row in found]

    def _plain(self, name, value):
        if self.kinds.get(name) != "object":
            return value
        value = json.loads(value) if isinstance(value, str) else value
        if isinstance(value, dict):
            return {step: each for step, each in value.items() if each is not None}
        return value

"""Writes an export as the `bitstrata query` command that gives the same rows."""

import re
import shlex

from index.render.escapes import ACTIVE
from index.ui.questions import Command


def query_command(location: str, asked: Command) -> str | None:
    """Return a line for a shell, or None if it would need a NUL, which no argument can hold."""
    arguments = [location, asked.table, *filter(None, [asked.where])]
    flags = ["--all", "--as-of", str(asked.version)]
    flags += [] if asked.order_by is None else ["--order-by", asked.order_by]
    flags += ["--desc"] if asked.descending else []
    flags += ["--columns", ",".join(map(_listed, asked.columns))] if asked.columns else []
    if any(argument.startswith("-") for argument in arguments):
        words = [*flags, "--", *arguments]
    else:
        words = [*arguments, *flags]
    if any("\0" in word for word in words):
        return None
    return " ".join(["bitstrata", "query", *map(_quoted, words)])


def _listed(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if re.search(r'[,"\r\n]', name) else name


def _quoted(word: str) -> str:
    if re.search(ACTIVE, word):  # Pasted as they are, these would act on the terminal.
        return "$'" + re.sub(rf"['\\]|{ACTIVE}", _as_bytes, word) + "'"
    if "'" in word and not re.search(r'["$`\\!]', word):
        return f'"{word}"'  # This reads better than the quoting of each single quote.
    return shlex.quote(word)


def _as_bytes(found: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02x}" for byte in found[0].encode())

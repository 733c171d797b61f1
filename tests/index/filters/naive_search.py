"""The rules for terms and networks, written plainly, to hold the real ones against."""

import ipaddress
import re
import unicodedata
from functools import lru_cache

NEWER = "\ua7cb\u0897"  # A capital and a mark that Unicode 14.0 does not have.
UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI")


@lru_cache(maxsize=4096)
def kind(character):
    """`w` for a letter or digit, `u` for one of a script without spaces, `m` for a mark."""
    if character in NEWER:
        return " "
    if unicodedata.category(character).startswith("M"):
        return "m"
    if not character.isalnum():
        return " "
    return "u" if unicodedata.name(character, "").startswith(UNSPACED) else "w"


def kinds(text):
    return "".join(map(kind, text))


def folded(text):
    text = re.sub(r"\x1b(\[[0-9;:?]*[A-Za-z]|\(B)", "\x1b", text)
    runs = [text[run.start() : run.end()] for run in re.finditer(" |[^ ]+", kinds(text))]
    return "".join(run if kind(run[0]) == " " else folded_letters(run) for run in runs)


def folded_letters(letters):
    lowered = "".join(each.lower()[0] for each in letters).replace("ς", "\u03c3")
    undotted = re.sub("i\u0307+", "i", unicodedata.normalize("NFD", lowered))
    return unicodedata.normalize("NFC", undotted)


def spans(text):
    return [word.span() for word in re.finditer("w[wm]*|um*", kinds(text))]


def words_of(text):
    text = folded(text or "")
    return [text[start:end] for start, end in spans(text)]


def has(text, term, prefix=False):
    text, term = folded(text or ""), folded(term)
    if term not in text:
        return False
    inside = {at for start, end in spans(text) for at in range(start + 1, end)}
    return any(
        found.start() not in inside and (prefix or found.start() + len(term) not in inside)
        for found in re.finditer(f"(?={re.escape(term)})", text)
    )


def is_inside(text, network):
    with_port = re.fullmatch(r"([\d.]+):\d{1,5}|\[(.*:.*)\](?::\d{1,5})?", text)
    try:
        address = ipaddress.ip_address(with_port[1] or with_port[2] if with_port else text)
    except ValueError:
        return False
    return address in network or (getattr(address, "ipv4_mapped", None) or address) in network

"""`<<=`: which texts are IP addresses in a network.

Addresses are read as `ipaddress` does, and may have a port, as in `10.0.0.1:80` and `[::1]:80`. An
IPv4 address that is mapped into IPv6 is in the networks of both versions.
"""

import ipaddress
import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.errors import QueryError
from index.filters.arrays import boolean_array
from index.filters.substrings import has_substring
from index.values.buffers import Mask, raw_values, true
from index.values.display import show_text

_ANY_OCTET = "25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9]"
_PORT = "(?::[0-9]{1,5})?"
_IPV6 = r"[0-9A-Fa-f]{0,4}:[0-9A-Fa-f]{0,4}:[0-9A-Fa-f:.]*(?:%[^%/\]]+)?"
_IPV6_SHAPE = rf"{_IPV6}|\[{_IPV6}\]{_PORT}"
_MAPPED = 0xFFFF << 32
_FEWEST_FOR_ARROW = 256  # Arrow compiles a pattern on every call, and Python only once.


def read_network(text: str) -> str:
    """The network in its standard spelling. A lone address is a network of one."""
    try:
        interface = ipaddress.ip_interface(text.strip())
    except ValueError:
        interface = None
    if interface is None or "%" in text:
        raise QueryError(
            f"{show_text(text)} is not a network; write it like '10.0.0.0/8' or '2001:db8::/32'"
        )
    if interface.ip != interface.network.network_address:
        raise QueryError(
            f"{show_text(text)} has bits set after its prefix; did you mean '{interface.network}'?"
        )
    return str(interface.network)


def match_network(texts: pa.Array, network: str) -> Mask:
    """Which texts are addresses in a network from `read_network`. A null is not."""
    if ":" in network:
        return _match_ipv6(texts, network)
    return _match(texts, _ipv4_pattern(network)) | _match_ipv6(texts, network)


def _match(texts: pa.Array, pattern: str) -> Mask:
    if len(texts) >= _FEWEST_FOR_ARROW:
        return true(pc.match_substring_regex(texts, rf"\A(?:{pattern})\z"))
    matches = re.compile(pattern).fullmatch
    return np.array([matches(text or "") is not None for text in texts.to_pylist()], np.bool_)


@lru_cache(maxsize=64)
def _ipv4_pattern(network: str) -> str:
    """A regular expression, for both Python and RE2, of exactly the network's addresses."""
    parsed = ipaddress.IPv4Network(network)
    octets = [
        _ANY_OCTET if high - low == 255 else "|".join(map(str, range(low, high + 1)))
        for low, high in zip(parsed[0].packed, parsed[-1].packed, strict=True)
    ]
    return r"\.".join(f"(?:{octet})" for octet in octets) + _PORT


def _match_ipv6(texts: pa.Array, network: str) -> Mask:
    """An IPv6 address has many spellings, so each distinct text that may be one is parsed."""
    first, last = _bounds(network)
    found = _may_be_ipv6(texts)
    if found.any():
        encoded = pc.dictionary_encode(texts.filter(boolean_array(found)))
        inside = [first <= _read_ipv6(text) <= last for text in encoded.dictionary.to_pylist()]
        found[found] = np.array(inside, np.bool_)[raw_values(encoded.indices, "i4")]
    return found


def _may_be_ipv6(texts: pa.Array) -> Mask:
    found = has_substring(texts, ":")
    if found.any():
        found[found] = _match(texts.filter(boolean_array(found)), _IPV6_SHAPE)
    return found


def _read_ipv6(text: str) -> int:
    """The address of a text that may be one, or -1 if it is not."""
    from socket import AF_INET6, inet_pton

    try:
        return int.from_bytes(inet_pton(AF_INET6, re.split(r"[%\]]", text.lstrip("["))[0]))
    except OSError:
        return -1


@lru_cache(maxsize=64)
def _bounds(network: str) -> tuple[int, int]:
    """The first and last address. Those of an IPv4 network are mapped into IPv6."""
    parsed = ipaddress.ip_network(network)
    mapping = _MAPPED if parsed.version == 4 else 0
    return mapping | int(parsed[0]), mapping | int(parsed[-1])


class Networks:
    """Many networks from `read_network`, against which each address is read only once."""

    def __init__(self, networks: list[str]) -> None:
        # By whether they are IPv4 and by their host mask, their numbers by their last address.
        self._known: dict[tuple[bool, int], dict[int, int]] = {}
        for number, network in enumerate(networks):
            first, last = _bounds(network)
            self._known.setdefault((":" not in network, last - first), {})[last] = number

    def holding(self, texts: pa.Array) -> Iterator[tuple[int, int]]:
        """Yield the number of a network and the place of a text, for each that is in one."""
        if not self._known:
            return
        ipv4 = _match(texts, _ipv4_pattern("0.0.0.0/0"))
        chosen = ipv4 | _may_be_ipv6(texts)
        listed = texts.filter(boolean_array(chosen)).to_pylist()
        for place, text in zip(np.flatnonzero(chosen).tolist(), listed, strict=True):
            address = _read_ipv6("::ffff:" + text.partition(":")[0] if ipv4[place] else text)
            for (is_ipv4, hosts), numbers in self._known.items():
                if (is_ipv4 or not ipv4[place]) and address | hosts in numbers:
                    yield numbers[address | hosts], place


def words_in(network: str) -> list[str]:
    """Return texts such that every address in a network has all the words of one of them."""
    parsed = ipaddress.ip_network(network)
    if parsed.version == 4:
        fixed = network.partition("/")[0].split(".")[: parsed.prefixlen // 8]
        return [".".join(fixed), "ffff"]
    group = network.partition(":")[0]  # A shorter one may be written with leading zeros.
    return [group if parsed.prefixlen >= 16 and len(group) == 4 else ""]

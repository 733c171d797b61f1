"""`<<=`: which texts are IP addresses in a network.

Addresses are read as `ipaddress` does, and may have a port, as in `10.0.0.1:80` and `[::1]:80`. An
IPv4 address that is mapped into IPv6 is in the networks of both versions.
"""

import ipaddress
import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.errors import QueryError
from index.filters.arrays import boolean_array
from index.filters.substrings import has_substring
from index.values.buffers import Mask, slots, true
from index.values.display import show_text

_ANY_OCTET = "25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9]"
_PORT = "(?::[0-9]{1,5})?"
_IPV6 = r"[0-9A-Fa-f]{0,4}:[0-9A-Fa-f]{0,4}:[0-9A-Fa-f:.]*(?:%[^%/\]]+)?"
_IPV6_SHAPE = rf"{_IPV6}|\[{_IPV6}\]{_PORT}"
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
    from socket import AF_INET6, inet_pton

    first, last = _ipv6_bounds(network)

    def is_inside(text: str) -> bool:
        try:
            return first <= inet_pton(AF_INET6, re.split(r"[%\]]", text.lstrip("["))[0]) <= last
        except OSError:
            return False

    found = has_substring(texts, ":")
    if found.any():
        found[found] = _match(texts.filter(boolean_array(found)), _IPV6_SHAPE)
    if found.any():
        encoded = pc.dictionary_encode(texts.filter(boolean_array(found)))
        inside = np.array(list(map(is_inside, encoded.dictionary.to_pylist())), np.bool_)
        found[found] = inside[slots(encoded.indices, "i4")]
    return found


@lru_cache(maxsize=64)
def _ipv6_bounds(network: str) -> tuple[bytes, bytes]:
    """The first and last address. Those of an IPv4 network are mapped into IPv6."""
    parsed = ipaddress.ip_network(network)
    mapping = bytes(10) + b"\xff\xff" if parsed.version == 4 else b""
    return mapping + parsed[0].packed, mapping + parsed[-1].packed

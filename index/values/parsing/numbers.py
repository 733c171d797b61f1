"""Numbers and booleans from text."""

import pyarrow as pa
import pyarrow.compute as pc

from index.values.parsing.checks import Trust, all_match, any_match, constant, require

_WHOLE = r"^-?(0|[1-9]\d*)$"
_REAL = r"^(-?(0|[1-9]\d*)|[-+]?((0|[1-9]\d*)\.\d*|\.\d+))([eE][-+]?\d+)?$"
# No program prints a number as 1234e56 or 1E05, but short hashes and codes look like that.
_CODE = r"^(\d\d+[eE]\d+|\d[eE]0\d+)$"
_NOT_FINITE = r"(?i)^[-+]?(nan|inf|infinity)$"
_GAPS = "'\u2019\u00a0\u202f"


def plain_number(values: pa.Array, mark: str, sure: bool) -> pa.Array:
    """Numbers with `mark` before the fraction, rewritten with a point and no thousands marks."""
    group = "." if mark == "," else ","
    if all_match(values, r"^[-+\deE.]*$" if mark == "." else r"^[-+\deE]*$"):
        return values
    values = pc.replace_substring(values, "\u2212", "-")
    # Telephone numbers have spaces too, so spaces count only before a fraction, unless `sure`.
    gaps, point = f"[{group}{_GAPS}{' ' * sure}]", f"[{mark}]"
    lead = r"^[-+]?[1-9]\d{0,2}"
    pattern = rf"{lead}(({gaps}\d{{3}})+({point}\d*)?|( \d{{3}})+{point}\d+)$"
    grouped = pc.match_substring_regex(values, pattern)
    if not sure:
        address = pc.match_substring_regex(values, r"^([12]?\d?\d\.){3}[12]\d\d$")
        grouped = pc.and_not(grouped, address)
    bare = pc.replace_substring_regex(values, f"[{group}{_GAPS} ]", "")
    values = pc.if_else(grouped, bare, values)
    if mark == ".":
        return values
    # A dot that is left is no part of a number.
    return pc.replace_substring(pc.replace_substring(values, ".", "?"), ",", ".")


def parse_number(values: pa.Array, kind: pa.DataType, trust: Trust) -> pa.Array:
    if trust == Trust.DECLARED:
        values = pc.replace_substring_regex(values, r"^(?:\+|(-))?0*(\d)", r"\1\2")
    if pa.types.is_integer(kind):
        if trust > Trust.GUESSED and pc.match_substring(values, ".").true_count:
            values = pc.replace_substring_regex(values, r"\.0*$", "")
        require(all_match(values, _WHOLE))
        return values.cast(kind)
    if pa.types.is_decimal(kind):
        require(all_match(values, _REAL))
        return values.cast(kind)
    regular = pc.match_substring_regex(values, _REAL)
    require(all_match(values.filter(pc.invert(regular)), _NOT_FINITE))
    if trust < Trust.KNOWN:
        require(not any_match(values, _CODE))
    doubles = values.cast(pa.float64())
    result = doubles.cast(kind)
    require(not pc.and_(regular, pc.is_inf(result.cast(pa.float64()))).true_count)
    if trust < Trust.DECLARED:
        _require_exact(values.filter(regular), doubles.filter(regular))
        if kind != pa.float64():
            back = result.cast(pa.string()).cast(pa.float64())
            same = pc.or_(pc.equal(back, doubles), pc.equal(result.cast(pa.float64()), doubles))
            require(not same.filter(regular).false_count)
    return result


def _require_exact(values: pa.Array, doubles: pa.Array) -> None:
    """Refuse numbers written with more precision than a float keeps."""
    require(all_match(values.filter(pc.equal(doubles, constant(0))), r"^[-+0.]*([eE].*)?$"))
    long = pc.greater(pc.binary_length(values), constant(15))
    if not long.true_count:
        return
    # Only a program that prints floats writes many digits with an exponent.
    long = pc.and_not(long, pc.match_substring_regex(values, r"\.\d*[eE]"))
    values, doubles = values.filter(long), doubles.filter(long)
    whole = values.filter(pc.invert(pc.match_substring(values, ".")))
    whole.cast(pa.int64()).cast(pa.float64())  # This raises past 2**53.
    # Floats are printed with up to 17 digits, of which the last is noise. In a large number
    # that digit is cents or units, so there it has to come back as written.
    digits = _digits(values)
    require(not pc.greater(pc.binary_length(digits), constant(17)).true_count)
    large = pc.greater(pc.abs(doubles), constant(1e12))
    require(digits.filter(large).equals(_digits(doubles.filter(large).cast(pa.string()))))


def _digits(numbers: pa.Array) -> pa.Array:
    mantissas = pc.replace_substring_regex(numbers, "[eE].*", "")
    return pc.ascii_trim(pc.replace_substring(mantissas, ".", ""), "+-0")


def parse_boolean(values: pa.Array, trust: Trust) -> pa.Array:
    yes, no = ("true", "false") if trust == Trust.GUESSED else ("true|t|yes|y|1", "false|f|no|n|0")
    require(all_match(values, f"(?i)^({yes}|{no})$"))
    return pc.match_substring_regex(values, f"(?i)^({yes})$")

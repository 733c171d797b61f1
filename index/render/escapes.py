"""Text that is safe to show on a terminal."""

import re

# What a terminal acts on: control characters, line separators and marks of writing direction.
# Both Python's and Arrow's regular expressions read this.
ACTIVE = "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"


def visible(text: str) -> str:
    """Spell out, as Python does, each character that a terminal would act on."""
    return re.sub(ACTIVE, lambda found: ascii(found[0])[1:-1], text)

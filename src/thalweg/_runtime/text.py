"""Text for messages. What comes from the user's files is shown without letting it act."""

import re

# Control characters, the ones that reorder the text around them, and halves of characters.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))


def shortened(value: object, most: int) -> str:
    text = printable(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def spell_size(size: float) -> str:
    """A number of bytes as text, such as `1.5 GB`."""
    return f"{size / 1e9:.3g} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"

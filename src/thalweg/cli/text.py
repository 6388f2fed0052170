"""Showing text that comes from the user's files, without letting it act."""

import re
import sys

# Control characters, and the ones that reorder the text around them.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(value: object) -> str:
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))


def tell(*messages: str) -> None:
    """Write each message to stderr, on one line."""
    for message in messages:
        print(printable(message), file=sys.stderr)

"""From a path or standard input to bytes and to text, without seeking."""

import codecs
import gzip
import io
import math
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from thalweg.tables.messages import TableError
from thalweg.tables.reading.request import ReadRequest

BLOCK = 4 << 20  # bytes parsed at a time: little memory, and yet many rows of a wide file
LONGEST_LINE = 64 << 20
_TAIL = 1 << 16  # the last block has at least this many bytes, so it holds all that is below the table
_ENCODING_SAMPLE = 1 << 18
# Tables shrink 3 to 20 times, and those of nearly all zeros some hundreds. Deflate can reach 1,032.
_MOST_EXPANSION, _ALWAYS_EXPANDED = 700, 16 << 20

_UNUSUAL = re.compile(rb"[^\x01-\x7f]")
_UNICODE = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# What spreadsheets write. Among all known encodings, a file with few accents fits too many.
_LEGACY = ["cp1252", "cp1251", "cp932", "gb18030", "cp949", "cp950"]


class Stream:
    """Bytes whose `head` can be looked at before they are read."""

    def __init__(self, file: Any, packed: "Stream | None" = None, size: int = 0) -> None:
        self.file, self._packed, self._size = file, packed, size
        self.head = self._ahead = file.read(16)
        self._taken = 0

    def read(self, size: int) -> bytes:
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        data += self.file.read(size - len(data))
        self._taken += len(data)
        if self._packed:
            check_expansion(self._packed._taken, self._taken)
        return data

    def share_read(self) -> float:
        if self._packed:
            return self._packed.share_read()
        return min(1.0, self._taken / self._size) if self._size else 0.0

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """The file from its start; for a pipe or gzip, a temporary copy."""
        if not self._packed and self.file.seekable() and self.file.tell() == len(self.head):
            self.file.seek(0)
            yield self.file
            return
        with tempfile.TemporaryFile() as copy:
            copy.writelines(iter(lambda: self.read(BLOCK), b""))
            copy.seek(0)
            yield copy


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(_ALWAYS_EXPANDED, _MOST_EXPANSION * packed):
        raise TableError(f"the file unpacks to over {_MOST_EXPANSION} times its size, which is the limit.")


@contextmanager
def open_stream(source: str | os.PathLike[str]) -> Iterator[Stream]:
    with ExitStack() as stack:
        piped = os.fspath(source) == "-"
        file = sys.stdin.buffer if piped else stack.enter_context(Path(source).open("rb"))
        stream = Stream(file, size=0 if piped else Path(source).stat().st_size)
        try:
            if stream.head.startswith(b"\x1f\x8b"):
                stream = Stream(gzip.GzipFile(fileobj=stream, mode="rb"), stream)  # type: ignore[call-overload]
            yield stream
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise TableError("the gzip file is damaged or cut short.") from None


def text_blocks(stream: Stream, request: ReadRequest) -> Iterator[tuple[str, bool]]:
    """Runs of whole lines that end in `\\n`, and whether each is the last."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    decoder, encoding = codecs.getincrementaldecoder("ascii")(), "ascii"
    rest, line, ahead, last = "", 1, b"", False
    while not last:
        block, ahead = ahead + stream.read(BLOCK), stream.read(_TAIL)
        if last := len(ahead) < _TAIL:
            block += ahead
        # ASCII is part of nearly every encoding, so the choice waits for the first other byte.
        if encoding == "ascii" and (not block.isascii() or (line == 1 and b"\0" in block)):
            encoding = _find_encoding(block if last else block + ahead, request)
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = rest + newlines.decode(decoder.decode(block, last).replace("\0", ""), last)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise TableError(
                f"line {line} is not in {encoding} like those before. Save it as UTF-8."
            ) from None
        if line == 1:
            text = text.lstrip("\ufeff")
        end = text.rfind("\n") + 1
        check_length(text.find("\n") if end else len(text), line)
        text, rest = (text.rstrip("\n\x1a") + "\n", "") if last else (text[:end], text[end:])
        if text:
            yield text, last
            line += text.count("\n")


def check_length(length: int, line: int) -> None:
    if length > LONGEST_LINE:
        raise TableError(
            f"line {line} is longer than the limit of {LONGEST_LINE >> 20} MB, or leaves a quote open."
        )


def _find_encoding(block: bytes, request: ReadRequest) -> str:
    import charset_normalizer  # slow to import, and most files are ASCII

    unusual = _UNUSUAL.search(block)
    start = block.rfind(b"\n", 0, unusual.start() if unusual else 0) + 1
    # The sample ends with a separator, and so not inside a character. Wide encodings add zeros to it.
    window = block[start : start + _ENCODING_SAMPLE]
    whole = re.match(rb"(?s).*[\r\n,;\t ]\0*", window)
    sample = whole[0][: whole.end() // 2 * 2] if whole and _UNUSUAL.search(whole[0]) else window
    readings = charset_normalizer.from_bytes(
        sample, threshold=math.inf, cp_isolation=_UNICODE + _LEGACY, preemptive_behaviour=False
    )
    # The ranking is by likeness to prose, which a table lacks. Bytes are not valid UTF-8 by chance.
    best = min(readings, key=lambda reading: reading.encoding not in ("ascii", "utf_8"), default=None)
    if best is None:
        raise TableError("this is not Parquet or xlsx, nor text in a known encoding. Save it as UTF-8 CSV.")
    if best.encoding not in _UNICODE:
        request.note(f"read as {best.encoding}. If letters look wrong, save the file as UTF-8.")
    return "utf_8" if best.encoding == "ascii" else best.encoding

"""Cut a CSV into rows so that a broken row cannot change how another is read.

A general CSV parser lets one unclosed quote swallow the rows after it, which would give that row an unbounded effect.
Here quoting is settled first. What comes out has one row on each line, and no quoting left.
"""

import csv
import re
from collections.abc import Iterator
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from dpconf.config.csv_header import LONGEST_ROW, Header
from dpconf.data.arrays import Flags

#: Stands for a delimiter inside a cell.
HIDDEN = "\x1f"
_CHUNK = 1 << 18
_QUOTE, _NEWLINE = b'"\n'
Bytes = NDArray[np.uint8]


def _quoting(text: bytes) -> tuple[Bytes, Flags, Flags]:
    """The bytes, which of them are quotes, and which come after an odd number of quotes, their own counted."""
    data = np.frombuffer(text, np.uint8).copy()
    quotes = data == _QUOTE
    return data, quotes, np.bitwise_xor.accumulate(quotes.view(np.uint8)).view(np.bool_)


def _unquoted(data: Bytes, quotes: Flags, inside: Flags, delimiter: str) -> bytes:
    data[inside & (data == ord(delimiter))] = ord(HIDDEN)
    # The second of two quotes in a row reopens the cell, and stands for a quote. UTF-8 never holds the byte 0xFF.
    data[1:][quotes[1:] & quotes[:-1] & inside[1:]] = 0xFF
    return data.tobytes().translate(bytes.maketrans(b"\xff", b'"'), b'"')


class _Unquoter:
    def __init__(self, header: Header, multiline: bool | None) -> None:
        self._delimiter, self._width, self._multiline = header.delimiter, len(header.names), multiline
        mark = re.escape(header.delimiter)
        cell = rf'(?: *+"(?:[^"]++|"")*+" *+|(?! *")[^{mark}\n]*+)'
        self._record = re.compile(rf"{cell}(?:{mark}{cell}){{{self._width - 1}}}(?=\n)".encode())

    def _spans_lines(self, record: bytes) -> bool:
        """Two stray quotes can enclose rows and look like a valid record, so no line that could be a row joins."""
        mark = self._delimiter.encode()
        first, *inner, last = [line.count(mark) + 1 >= self._width for line in record.split(b"\n")]
        return not any(inner) and not (first and last)

    def _mend(self, text: bytes, start: int) -> tuple[bytes, int]:
        """The row that starts here, with regular quoting, and where it ends."""
        end = text.index(b"\n", start)
        found = self._multiline is None and self._record.match(text, start, start + LONGEST_ROW)
        if found and found.end() > end and self._spans_lines(found[0]):
            end = found.end()
        line = text[start:end].decode().replace("\n", " ")
        try:
            cells = next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            cells = [cell.strip(' "') for cell in line.split(self._delimiter)]
            cells += [""] * (self._width - len(cells))  # an open quote marks the start of a row, wherever it ends
        return self._delimiter.join('"' + cell.replace('"', '""') + '"' for cell in cells).encode(), end

    def _irregular_rows(self, data: Bytes, quotes: Flags, inside: Flags) -> list[int]:
        """The starts of the lines that leave a quote open, or open one in the middle of a cell."""
        breaks = data == _NEWLINE
        mid_cell = quotes[1:] & ~(quotes | breaks | (data == ord(self._delimiter)))[:-1]
        if not (breaks & inside).any() and not (mid_cell & inside[1:]).any():
            return []
        ends, places = np.flatnonzero(breaks), np.flatnonzero(mid_cell) + 1
        was_inside, lines = np.append(False, inside[ends[:-1]]), np.searchsorted(ends, places)
        irregular = inside[ends] != was_inside
        irregular[lines[inside[places] != was_inside[lines]]] = True
        return list(np.append(0, ends[:-1] + 1)[irregular].tolist())

    def rows(self, text: bytes, stop: int) -> tuple[bytes, bytes]:
        """The rows that start before `stop`, and the text after them."""
        if text.find(b'"', 0, stop) < 0:
            return text[:stop], text[stop:]
        (data, quotes, inside), pieces, done = _quoting(text[:stop]), [], 0
        for start in self._irregular_rows(data, quotes, inside):
            if start >= done:
                row, end = self._mend(text, start)
                pieces += [text[done:start], row, b"\n"]
                done = end + 1
        if pieces:
            data, quotes, inside = _quoting(b"".join([*pieces, text[done:stop]]))
        return _unquoted(data, quotes, inside, self._delimiter), text[max(done, stop) :]


def _whole_lines(file: TextIO) -> Iterator[bytes]:
    while text := file.read(_CHUNK):
        text += (rest := file.readline(LONGEST_ROW + 1))
        while rest and not rest.endswith("\n"):  # what was kept of this line already marks it as too long
            rest = file.readline(_CHUNK)
        yield text.encode(errors="replace") + b"\n" * (not text.endswith("\n"))


def _trusted_rows(file: TextIO, delimiter: str) -> Iterator[bytes]:
    """For a file whose quoting is known to be valid: a line break inside quotes belongs to its cell."""
    begun, is_open = b"", False
    while text := file.read(_CHUNK) + file.readline(LONGEST_ROW):
        data, quotes, inside = _quoting(b'"' * is_open + text.encode(errors="replace"))
        data[inside & (data == _NEWLINE)], is_open = ord(" "), bool(inside[-1])
        rows, end, rest = (begun + _unquoted(data, quotes, inside, delimiter)).rpartition(b"\n")
        begun = rest[: LONGEST_ROW + 4].decode(errors="ignore").encode()  # enough to mark a row as too long
        yield rows + end
    yield begun + b"\n" * bool(begun)


def plain_rows(file: TextIO, header: Header, multiline: bool | None) -> Iterator[bytes]:
    """The rows after the header, in pieces of UTF-8 that each end in a line break."""
    if multiline:
        yield from _trusted_rows(file, header.delimiter)
        return
    unquoter, text = _Unquoter(header, multiline), b""
    for more in _whole_lines(file):
        text += more
        # Every row sees the same length of text ahead, wherever the pieces happen to end.
        if stop := text.rfind(b"\n", 0, max(len(text) - LONGEST_ROW, 0)) + 1:
            rows, text = unquoter.rows(text, stop)
            yield rows
    if text:
        yield unquoter.rows(text, len(text))[0]

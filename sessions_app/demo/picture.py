"""A screenshot for a demo prompt, drawn here so that no binary file is shipped."""

import struct
import zlib

_WIDTH, _HEIGHT = 480, 240
_PAPER, _BAR, _TEXT, _BUTTON = b"\xfa\xfa\xf7", b"\x1f\x3a\x4d", b"\xd4\xd8\xdd", b"\x14\x8f\x77"
# Left, top, right, bottom and color. The button runs off the edge: that is the bug.
_BOXES = (
    (0, 0, _WIDTH, 36, _BAR),
    *((24, top, 300 - top // 2, top + 12, _TEXT) for top in range(60, 160, 26)),
    *((400, top, 456, top + 12, _TEXT) for top in range(60, 160, 26)),
    (390, 184, _WIDTH, 220, _BUTTON),
)


def screenshot() -> bytes:
    rows = [bytearray(_PAPER * _WIDTH) for _ in range(_HEIGHT)]
    for left, top, right, bottom, color in _BOXES:
        for row in rows[top:bottom]:
            row[left * 3 : right * 3] = color * (right - left)
    return png([bytes(row) for row in rows])


def png(rows: list[bytes]) -> bytes:
    """From rows of red, green and blue bytes."""
    header = struct.pack(">IIBBBBB", len(rows[0]) // 3, len(rows), 8, 2, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + pixels, b"IEND")
    )

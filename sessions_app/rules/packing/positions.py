"""How far a source has been read, and whether its file has only grown since."""

import zlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from sessions_app.rules.formats.continuation import Splice
from sessions_app.rules.formats.files import CHUNK_BYTES


class ReadPosition(Struct):
    """How far a source has been read."""

    offset: int = 0
    line: int = 0
    checksum: int = 0
    reader_state: bytes = b""
    splice: Splice | None = None  # set if the file lacks the start of the archive

    @property
    def start(self) -> Splice:
        """The first point that the file and the archive share."""
        return self.splice or Splice(0, 0, 0)

    @property
    def file_offset(self) -> int:
        return self.offset - self.start.offset + self.start.file_offset


def starts_as_before(path: Path, earlier: ReadPosition) -> bool:
    """Whether the file still holds the bytes that were read from it."""
    return goes_on_from(path, earlier.start, earlier)


def point_near_end(path: Path, earlier: ReadPosition, distance: int) -> Splice:
    """A point that far before the end of what was read, with the checksum that the file has now."""
    start = earlier.start
    return _moved_on(path, start, max(earlier.offset - distance - start.offset, 0))


def goes_on_from(path: Path, point: Splice, earlier: ReadPosition) -> bool:
    """Whether the file leads from this point to the checksum of what was read."""
    checksum = _moved_on(path, point, earlier.offset - point.offset).checksum
    has_read_any = earlier.offset > point.offset
    is_long_enough = path.stat().st_size >= earlier.file_offset
    return has_read_any and is_long_enough and checksum == earlier.checksum


def _moved_on(path: Path, point: Splice, size: int) -> Splice:
    start, checksum, file_offset = point
    for data in file_blocks(path, file_offset, size):
        checksum = zlib.crc32(data, checksum)
    return Splice(start + size, checksum, file_offset + size)


def file_blocks(path: Path, start: int, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        while size > 0 and (data := file.read(min(size, CHUNK_BYTES))):
            size -= len(data)
            yield data

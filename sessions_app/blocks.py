"""How message bodies and archived bytes are compressed for the database."""

import threading
from collections.abc import Sequence

import msgspec
import zstandard

from sessions_app.transcript import Message

_bodies = msgspec.json.Decoder(list[msgspec.Raw])
_body = msgspec.json.Decoder(Message)
_thread = threading.local()  # a compressor is costly to make and serves one thread


def compress(data: bytes) -> bytes:
    if not hasattr(_thread, "compressor"):
        _thread.compressor = zstandard.ZstdCompressor(level=3, write_checksum=True)
    return bytes(_thread.compressor.compress(data))


def decompress(data: bytes | memoryview) -> bytes:
    return zstandard.decompress(data)


def encode_body(message: Message) -> bytes:
    return msgspec.json.encode(message)


def pack_bodies(encoded: Sequence[bytes]) -> bytes:
    return compress(b"[" + b",".join(encoded) + b"]")


class Bodies:
    """A block's messages by slot, decoded only when asked for."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._slots = _bodies.decode(decompress(data))

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, slot: int) -> Message:
        return _body.decode(self._slots[slot])

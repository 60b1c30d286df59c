"""How message bodies and archived bytes are compressed for the database."""

import threading
from collections.abc import Iterator, Sequence

import msgspec
import zstandard

from sessions_app.transcript import Message

_bodies = msgspec.json.Decoder(list[msgspec.Raw])
_body = msgspec.json.Decoder(Message)
_thread = threading.local()  # a compressor is costly to make and serves one thread


def compress(data: bytes) -> bytes:
    if not hasattr(_thread, "compressor"):
        # A window as large as a piece of a file, since agents read the same things again.
        settings = zstandard.ZstdCompressionParameters.from_level(
            4, window_log=22, write_checksum=1
        )
        _thread.compressor = zstandard.ZstdCompressor(compression_params=settings)
    return bytes(_thread.compressor.compress(data))


def decompress(data: bytes | memoryview) -> bytes:
    return zstandard.decompress(data)


def encode_body(message: Message) -> bytes:
    return msgspec.json.encode(message)


def pack_bodies(encoded: Sequence[bytes]) -> bytes:
    return compress(b"[" + b",".join(encoded) + b"]")


def pack_messages(messages: Sequence[Message]) -> bytes:
    return pack_bodies([encode_body(message) for message in messages]) if messages else b""


class Bodies:
    """A block's messages by slot, decoded only when asked for."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._slots = _bodies.decode(decompress(data))

    def __iter__(self) -> Iterator[Message]:
        return map(_body.decode, self._slots)

    def __getitem__(self, slot: int) -> Message:
        return _body.decode(self._slots[slot])

"""Non-seekable streams that return one chunk per read."""

import io
from collections.abc import Iterable


class Pipe(io.BufferedIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self.chunks = iter(chunks)

    def read1(self, size: int = -1) -> bytes:
        return next(self.chunks, b"")


def make_chunked_pipe(data: bytes, size: int) -> Pipe:
    return Pipe(data[start : start + size] for start in range(0, len(data), size))

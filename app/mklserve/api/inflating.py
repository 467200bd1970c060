"""Request bodies that come compressed."""

import asyncio
import zlib

from starlette.types import Message, Receive

from mklserve.data.limits import enforce
from mklserve.errors import InvalidInputError

_PIECE_BYTES = 2**18
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def inflating(receive: Receive, encoding: str, limit: float, setting: str) -> Receive:
    """A piece at a time, so that the limit is met early and other requests have their turn."""
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise InvalidInputError(f"Content-Encoding may be gzip or deflate, not {encoding[:40]!r}.")
    inflater, size, more, is_done = zlib.decompressobj(_GZIP_OR_ZLIB), 0, True, False

    async def receive_inflated() -> Message:
        nonlocal size, more, is_done
        if is_done:
            return await receive()
        await asyncio.sleep(0)
        packed = inflater.unconsumed_tail
        if not packed and more:
            if (message := await receive())["type"] != "http.request":
                return message
            packed, more = message.get("body", b""), message.get("more_body", False)
        try:
            piece = inflater.decompress(packed, _PIECE_BYTES)
        except zlib.error as error:
            raise InvalidInputError(f"The body is not valid {encoding}: {error}.") from None
        enforce((size := size + len(piece)) / 2**20, limit, "MB", setting)
        is_done = not more and (inflater.eof or not (piece or inflater.unconsumed_tail))
        if inflater.unused_data or (is_done and size and not inflater.eof):
            raise InvalidInputError(f"The {encoding} body is cut short, or goes on past its end.")
        return {"type": "http.request", "body": piece, "more_body": not is_done}

    return receive_inflated

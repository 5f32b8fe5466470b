"""A request's image files, received in bounded memory however many clients send at once."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

MAX_UPLOAD_BYTES = 64 * 2**20
MAX_FILES = 1000
MAX_REQUESTS = 1000
STALL_SECONDS = 20

_IN_MEMORY_BYTES = 256 * 2**10
_ON_DISK = 32
_SLOWEST_BYTES_A_SECOND = 10_000


@dataclass(frozen=True)
class Upload:
    name: str  # "" for a bare body
    file: IO[bytes]


class Receiver:
    """A large body goes to a temporary file, and comes back only when a core is free for it.

    So a slow client holds neither memory nor a core. Those who wait for a place on disk are not
    read from, and TCP holds them back.
    """

    def __init__(self, cores: int) -> None:
        self._on_disk = asyncio.Semaphore(max(_ON_DISK, 2 * cores))
        self._read_back = asyncio.Semaphore(cores)
        self._open_forms = asyncio.Semaphore(16 * cores)  # A small one can hold many files.
        self._requests = 0

    @asynccontextmanager
    async def uploads(self, request: Request) -> AsyncIterator[list[Upload]]:
        """One or more files, open for the length of this block. Raises `HTTPException`."""
        if self._requests >= MAX_REQUESTS:
            raise HTTPException(503, "Too many requests are waiting.", {"Retry-After": "1"})
        self._requests += 1
        try:
            async with AsyncExitStack() as held:
                body = await self._body(request, held)
                # Any other type is the image itself: `curl --data-binary` says URL-encoded form.
                kind = request.headers.get("content-type", "").lower()
                if not kind.startswith("multipart/form-data"):
                    yield [Upload("", body)]
                    return
                async with self._open_forms:
                    yield await _files(request, body, held)
        finally:
            self._requests -= 1

    async def _body(self, request: Request, held: AsyncExitStack) -> IO[bytes]:
        stated = int(request.headers.get("content-length", 0))
        body: IO[bytes] = BytesIO()
        chunks, chunk, length = request.stream(), b"", 0
        clock = asyncio.get_running_loop().time
        start = clock()
        while True:
            length += len(chunk)
            if max(stated, length) > MAX_UPLOAD_BYTES:
                raise HTTPException(413, f"The upload is over {MAX_UPLOAD_BYTES >> 20} MiB.")
            if max(stated, length) > _IN_MEMORY_BYTES and isinstance(body, BytesIO):
                await held.enter_async_context(self._on_disk)
                chunk, body = body.getvalue() + chunk, held.enter_context(TemporaryFile())  # noqa: SIM115
                start = clock()
            body.write(chunk)
            if length == stated > 0:
                break
            deadline = STALL_SECONDS + min(clock(), start + length / _SLOWEST_BYTES_A_SECOND)
            if not (chunk := await _next_chunk(chunks, deadline)):
                break
        body.seek(0)
        if not isinstance(body, BytesIO):
            await held.enter_async_context(self._read_back)
        return body


async def _next_chunk(chunks: AsyncIterator[bytes], deadline: float) -> bytes:
    try:
        async with asyncio.timeout_at(deadline):
            return await anext(chunks, b"")
    except TimeoutError:
        raise HTTPException(408, "The upload stalled.", {"Connection": "close"}) from None
    except ClientDisconnect:
        raise HTTPException(400, "The upload was cut short.") from None


async def _files(request: Request, body: IO[bytes], held: AsyncExitStack) -> list[Upload]:
    async def chunks() -> AsyncGenerator[bytes, None]:
        while chunk := body.read(2**20):
            yield chunk

    try:
        form = await MultiPartParser(request.headers, chunks(), max_files=MAX_FILES).parse()
    except MultiPartException as error:
        raise HTTPException(400, error.message) from None
    held.push_async_callback(form.close)
    files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
    if not files:
        raise HTTPException(400, "The form holds 0 files. Send one as `curl -F file=@x.png` does.")
    return [Upload(each.filename or "", each.file) for each in files]

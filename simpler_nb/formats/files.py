"""Reads one file of a capture, wherever it lies and however it was saved, within the size limits."""

import codecs
import gzip
import io
import lzma
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any, TypeVar, cast

import msgspec
from zlib_ng import zlib_ng

from simpler_nb.program.text import byte_size

MAX_JSON_BYTES = 1 << 30
MAX_UNPACKED_PAYLOAD_BYTES = 16 << 30  # a plain args.bin has no limit: it is read in place
READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    cast(type[Exception], zlib_ng.error),
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
    NotImplementedError,
    RuntimeError,
)
_BLOCK = 1 << 20
_PACKED_PIECE = 1 << 12
_GZIP_MAGIC = b"\x1f\x8b"
Decoded = TypeVar("Decoded")


class BadFile(ValueError):
    """The message names the file, and the field where there is one."""


@dataclass(frozen=True)
class File:
    """`name` is relative to what was opened. `stamp` gives a value that changes when the file does."""

    name: str
    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    stamp: Callable[[], object]
    in_archive: bool = False

    def text(self) -> bytes:
        """As UTF-8, unpacked and without a byte-order mark."""
        data = b"".join(self._pieces())
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return data.decode("utf-16", "replace").encode()
        return data.removeprefix(codecs.BOM_UTF8)

    def stream(self) -> io.BufferedReader:
        """Unpacked as it is read, and otherwise as it was saved. Reading can raise BadFile."""
        return io.BufferedReader(_Joined(self._pieces()), _BLOCK // 8)

    def beginning(self) -> bytes:
        """Its first few kilobytes, unpacked."""
        with self.open() as stream:
            data = stream.read(1 << 12)
        return zlib.decompressobj(wbits=31).decompress(data, 1 << 12) if data.startswith(_GZIP_MAGIC) else data

    def json(self, schema: type[Decoded]) -> Decoded:
        return decode(self.text(), schema, self.name)

    def _pieces(self) -> Iterator[bytes]:
        room = MAX_JSON_BYTES
        too_large = BadFile(f"{self.name} is larger than the limit of {byte_size(room)}.")
        if self.size > room:
            raise too_large
        try:
            with self.open() as stream:
                data = stream.read()
            for piece in _gunzip(data) if data.startswith(_GZIP_MAGIC) else [data]:
                if (room := room - len(piece)) < 0:
                    raise too_large
                yield piece
        except READ_ERRORS as error:
            raise BadFile(f"{self.name} is cut off or cannot be read: {error}") from None


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._current = pieces, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (length := self._current.readinto(buffer)) and (piece := next(self._pieces, None)) is not None:
            self._current = io.BytesIO(piece)
        return length


def decode(text: bytes, schema: type[Decoded], where: str) -> Decoded:
    """Numbers may be spelled as strings, and unknown keys are ignored."""
    try:
        try:
            return msgspec.json.decode(text, type=schema, strict=False)
        except UnicodeDecodeError:  # saved in a Windows code page
            return msgspec.json.decode(text.decode("cp1252", "replace"), type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise BadFile(f"{where}: {error}.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        problem = "is cut off" if "truncated" in str(error) else f"is not valid JSON ({error})"
        raise BadFile(f"{where} {problem if text.strip() else 'is empty'}.") from None


def _gunzip(data: bytes) -> Iterator[bytes]:
    """In pieces that stay in the cache. On the runtime's files, zlib-ng is four times as quick as zlib."""
    packed = io.BytesIO(data)
    while data.startswith(_GZIP_MAGIC, packed.tell()):
        unpacker = zlib_ng.decompressobj(wbits=31)
        while not unpacker.eof:
            if not (piece := packed.read(_PACKED_PIECE)):
                raise EOFError("the gzip stream ends early")
            yield unpacker.decompress(piece)
        packed.seek(-len(unpacker.unused_data), io.SEEK_CUR)


class Payloads:
    """Byte ranges of args.bin. A packed one is first unpacked into a temporary file, which tests its checksum."""

    def __init__(self, file: File) -> None:
        self._file, self._stamp = file, file.stamp()
        self._gzipped = ".gz" in PurePosixPath(file.name.lower()).suffixes
        self.size = None if self._gzipped else file.size
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close)
        self._unpacked: IO[bytes] | BadFile | None = None

    def read(self, offset: int, length: int) -> bytes:
        """Short if the file ends early. Raises BadFile if it cannot be read."""
        try:
            if self._file.stamp() != self._stamp:
                raise BadFile(f"{self._file.name} has changed since it was loaded")
            if self._gzipped or self._file.in_archive:
                return self._read_unpacked(offset, length)
            with self._file.open() as stream:
                stream.seek(min(offset, self._file.size))
                return stream.read(min(length, self._file.size))
        except READ_ERRORS as error:
            raise BadFile(f"{self._file.name} cannot be read: {error}") from None

    def zeros_from(self, end: int) -> int:
        """Where the zero bytes that run up to `end` begin."""
        while end > 0:
            start = max(end - _BLOCK, 0)
            if last := len(self.read(start, end - start).rstrip(b"\0")):
                return start + last
            end = start
        return 0

    def all_zero(self) -> bool:
        """Stops at the first byte that is not."""
        offset = 0
        while block := self.read(offset, _BLOCK):
            if block.count(0) < len(block):
                return False
            offset += len(block)
        return offset > 0

    def _read_unpacked(self, offset: int, length: int) -> bytes:
        if self._unpacked is None:
            self._unpacked = self._unpack()
        if isinstance(self._unpacked, BadFile):
            raise self._unpacked.with_traceback(None)
        available = max(self._unpacked.seek(0, 2) - offset, 0)
        self._unpacked.seek(offset if available else 0)
        return self._unpacked.read(min(length, available))

    def _unpack(self) -> IO[bytes] | BadFile:
        """One that is cut off keeps what it has."""
        spool = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            with self._file.open() as packed, suppress(EOFError):
                source: Any = gzip.GzipFile(fileobj=packed) if self._gzipped else packed
                while block := source.read1(_BLOCK):
                    if spool.tell() + spool.write(block) > MAX_UNPACKED_PAYLOAD_BYTES:
                        limit = byte_size(MAX_UNPACKED_PAYLOAD_BYTES)
                        return BadFile(f"{self._file.name} is packed and larger than {limit}; unpack it")
        except READ_ERRORS as error:
            return BadFile(f"{self._file.name} cannot be read: {error}")
        return spool

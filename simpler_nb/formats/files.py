"""Reads one file of a capture, from a folder or an archive, compressed or not, within the size limits."""

import gzip
import io
import lzma
import re
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any, TypeVar, cast

import msgspec

from simpler_nb.support.text import as_text, byte_size, listing

MAX_JSON_BYTES = 1 << 30
MAX_UNPACKED_PAYLOAD_BYTES = 16 << 30  # a plain args.bin has no limit: it is read in place
READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
    NotImplementedError,
    RuntimeError,
)
_BLOCK = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
Decoded = TypeVar("Decoded")


class BadFile(ValueError):
    """The error for a file that cannot be used. Its message names the file, and the faulty field if there is one."""


@dataclass(frozen=True)
class File:
    """A file on disk or inside an archive.

    `name` is relative to the folder or archive that was opened. `stamp()` returns a value that changes when the file
    changes.
    """

    name: str
    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    stamp: Callable[[], object]
    in_archive: bool = False

    @contextmanager
    def unpacked(self) -> Iterator[io.BufferedIOBase]:
        """Open the file for reading, and decompress it if it is gzipped. Raise BadFile if reading fails."""
        try:
            with self.open() as opened:
                stream: Any = opened if hasattr(opened, "peek") else io.BufferedReader(cast(Any, opened))
                yield gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(_GZIP_MAGIC) else stream
        except READ_ERRORS as error:
            raise BadFile(f"{self.name} is cut off or cannot be read: {error}") from None

    def text(self) -> bytes:
        """Return the file's contents as UTF-8, without a byte-order mark."""
        data = io.BytesIO()
        with self.unpacked() as stream:
            while block := stream.read(_BLOCK):
                if max(self.size, data.tell() + data.write(block)) > MAX_JSON_BYTES:
                    raise BadFile(f"{self.name} is larger than the limit of {byte_size(MAX_JSON_BYTES)}.")
        return text if (text := data.getvalue()).isascii() else as_text(text).encode()

    def json(self, schema: type[Decoded]) -> Decoded:
        """Decode the file as JSON of the given type. Raise BadFile if it does not match."""
        return decode(self.text(), schema, self.name)

    def json_noting_keys(self, schema: type[Decoded], unused: Collection[str], notes: list[str]) -> Decoded:
        """Decode a JSON object, and note each of its keys that is neither in the schema nor known to be `unused`."""
        text = self.text()
        decoded = decode(text, schema, self.name)
        known = {*unused, *(field.name for field in msgspec.structs.fields(cast(Any, schema)))}
        if unknown := [f"`{key[:60]}`" for key in decode(text, dict[str, msgspec.Raw], self.name) if key not in known]:
            notes.append(f"{self.name} has keys that simpler_nb does not know, and ignores: {listing(unknown)}.")
        return decoded


def decode(text: bytes, schema: type[Decoded], where: str) -> Decoded:
    """Decode JSON as `schema`, or raise BadFile naming `where`. Numbers may be strings, and unknown keys are
    ignored.
    """
    try:
        return msgspec.json.decode(text, type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise BadFile(f"{where}: {error}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        problem = "is cut off" if "truncated" in str(error) else f"is not valid JSON ({_with_line(error, text)})"
        raise BadFile(f"{where} {problem if text.strip() else 'is empty'}.") from None


def _with_line(error: Exception, text: bytes) -> str:
    """Return the decoder's complaint, with its byte offset turned into a place that an editor can find."""
    match = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", str(error))
    if not match:
        return str(error)
    before = text[: int(match[2])]
    line = before.count(b"\n") + 1
    column = len(before.rpartition(b"\n")[2].decode(errors="replace")) + 1
    place = f"line {line}, column {column}" if b"\n" in text.strip() else f"column {column}"
    return f"{match[1]} at {place}"


class Payloads:
    """Reads byte ranges of args.bin. A compressed file is first unpacked to a temporary file, and its checksum
    tested.
    """

    def __init__(self, file: File) -> None:
        self._file, self._stamp = file, file.stamp()
        self._gzipped = ".gz" in PurePosixPath(file.name.lower()).suffixes
        self.size = None if self._gzipped else file.size
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close)
        self._unpacked: IO[bytes] | BadFile | None = None

    def read(self, offset: int, length: int) -> bytes:
        """Return `length` bytes from `offset`, or fewer if the file ends first. Raise BadFile if it cannot be read."""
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
        """Return the offset at which the run of zero bytes that ends at `end` begins."""
        while end > 0:
            start = max(end - _BLOCK, 0)
            if last := len(self.read(start, end - start).rstrip(b"\0")):
                return start + last
            end = start
        return 0

    def all_zero(self) -> bool:
        """Return whether the file is non-empty and holds only zero bytes."""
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
        """Unpack into a temporary file, and return that file or the error. A truncated file is kept as far as it
        goes.
        """
        spool = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            with self._file.open() as packed, suppress(EOFError):
                source: Any = gzip.GzipFile(fileobj=packed) if self._gzipped else packed
                while block := source.read1(_BLOCK):
                    if spool.tell() + spool.write(block) > MAX_UNPACKED_PAYLOAD_BYTES:
                        limit = byte_size(MAX_UNPACKED_PAYLOAD_BYTES)
                        return BadFile(
                            f"{self._file.name} is compressed, and unpacks to more than {limit}; unpack it "
                            "yourself first"
                        )
        except READ_ERRORS as error:
            return BadFile(f"{self._file.name} cannot be read: {error}")
        return spool

"""The files inside zip and gzip, known by their content and not by their names."""

import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from wattshed.datasites.readers import limits
from wattshed.datasites.readers.limits import Unreadable, require_within

GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"
WORKBOOK_PART = "xl/workbook.xml"
DAMAGE = (zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, OSError, ValueError)
MAX_RATIO = 250  # a meter file of nothing but zeros packs about 100 to 1
ANY_RATIO_BYTES = 10**8


Content = list[bytes]  # of one item, which its reader takes, so that no caller keeps it in memory


class _Unpacker:
    def __init__(self, size: int) -> None:
        self._most = min(limits.MAX_FILE_BYTES, max(ANY_RATIO_BYTES, size * MAX_RATIO))
        self._bytes = self._members = 0

    def _spend(self, size: int) -> None:
        self._bytes += size
        require_within(self._bytes, self._most, "bytes when unpacked")

    def files(self, name: str, content: Content, depth: int = 0) -> Iterator[tuple[str, Content]]:
        if not content[0].startswith((GZIP_MAGIC, ZIP_MAGIC)):
            yield name, content
            return
        try:
            if content[0].startswith(GZIP_MAGIC):
                yield from self._inside(name, [self._gunzipped(content.pop())], depth)
            else:
                yield from self._unzipped(name, content, depth)
        except DAMAGE:
            raise Unreadable("it is a damaged or cut-off archive. Download it again") from None
        except RuntimeError:
            raise Unreadable(
                "it has a password, or a rare kind of packing. Unpack it, and add the files"
            ) from None

    def _inside(self, name: str, content: Content, depth: int) -> Iterator[tuple[str, Content]]:
        if depth >= limits.MAX_NESTING:
            raise Unreadable(f"it nests archives over {limits.MAX_NESTING} deep. Unpack it first")
        return self.files(name, content, depth + 1)

    def _gunzipped(self, data: bytes) -> bytes:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as packed:
            # Seeking unpacks without keeping, so a bomb costs no memory.
            self._spend(size := packed.seek(self._most - self._bytes + 1))
            packed.seek(0)
            return packed.read(size)

    def _unzipped(self, name: str, content: Content, depth: int) -> Iterator[tuple[str, Content]]:
        with zipfile.ZipFile(io.BytesIO(content[0])) as archive:
            members = archive.infolist()
            self._members += len(members)
            require_within(self._members, limits.MAX_MEMBERS, "files in it")
            self._spend(sum(member.file_size for member in members))
            if WORKBOOK_PART in archive.namelist():
                for member in members:  # fails if it is larger than stated
                    with archive.open(member) as part:
                        while part.read(2**20):
                            pass
                yield name, content
                return
            for member in sorted(members, key=lambda one: one.filename):
                path = PurePosixPath(name, member.filename)
                if not (member.is_dir() or path.name.startswith(".")):
                    with archive.open(member) as part:
                        yield from self._inside(str(path), [part.read(member.file_size)], depth)


def files_in(path: Path) -> Iterator[tuple[str, Content]]:
    """Each one's name within the archive, or "" where there is none, and its content."""
    require_within(path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
    if path.is_char_device():
        raise Unreadable("it is a device. Name a meter file")
    content = [path.read_bytes()]
    return _Unpacker(len(content[0])).files("", content)


def file_bytes(path: Path) -> bytes:
    """Of a file that may be packed alone."""
    return next((content[0] for _, content in files_in(path)), b"")

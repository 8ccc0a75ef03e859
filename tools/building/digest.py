"""A checksum of the C source. The build bakes it in, so that a test can tell a stale library."""

import zlib


def source_digest(folder):
    """Return the checksum of the C files in and under `folder`."""
    digest = 0
    for path in sorted(folder.rglob("[!.]*.[ch]"), key=lambda path: path.as_posix()):
        digest = zlib.crc32(path.read_bytes(), digest) & 0x7FFFFFFF  # fits any C long
    return digest

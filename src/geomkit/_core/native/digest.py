"""A checksum of the C source. The build bakes it in, so that a stale library shows."""

import os
import zlib


def source_digest() -> int | None:
    """Return the checksum, or None where the source was not shipped, as in a frozen program."""
    folder = os.path.dirname(__file__)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    digest = None
    for name in sorted(name for name in names if name.endswith((".c", ".h")) and name[0] != "."):
        with open(os.path.join(folder, name), "rb") as source:
            digest = zlib.crc32(source.read(), digest or 0) & 0x7FFFFFFF  # fits any C long
    return digest

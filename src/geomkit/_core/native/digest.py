"""A checksum of the C source. The build bakes it in, so that a stale library shows."""

import os
import zlib


def source_digest() -> int | None:
    """Return the checksum, or None where the source was not shipped, as in a frozen program."""
    digest = None
    for folder, _, names in sorted(os.walk(os.path.dirname(__file__))):
        for name in sorted(names):
            if name.endswith((".c", ".h")) and name[0] != ".":
                with open(os.path.join(folder, name), "rb") as source:
                    digest = zlib.crc32(source.read(), digest or 0) & 0x7FFFFFFF  # fits any C long
    return digest

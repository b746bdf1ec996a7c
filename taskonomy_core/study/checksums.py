"""The checksums in manifest.json, by file name: SHA-256 of each table's bytes, and of the manifest's own results."""

import hashlib
import json

CHECKED_FIELDS = ("provenance", "training", "activation", "table_reading")
"""Those that analyses depend on. Users may edit the others, such as the title."""


def compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def compute_manifest_checksum(text: str | bytes) -> str:
    """Independent of layout, key order and whether an editor writes 2.0 or 2."""
    content = json.loads(text, parse_int=float)
    return compute_checksum(json.dumps([content.get(name) for name in CHECKED_FIELDS], sort_keys=True).encode())

"""What all image formats share: their kinds by file name, and their errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from taskonomy_core.errors import TaskonomyError


def is_volume(name: str) -> bool:
    return name.casefold().endswith((".nii", ".nii.gz")) and not re.search(
        r"\.[dp](tseries|label|scalar)\.nii$", name.casefold()
    )


def is_dense(name: str) -> bool:
    return is_volume(name) or name.casefold().endswith((".dtseries.nii", ".gii"))


def get_entity(name: str, *keys: str) -> str:
    """The value of a BIDS entity in a file name, or an empty string."""
    match = re.search(rf"(?:^|[_/])(?:{'|'.join(keys)})-([A-Za-z0-9+]+)", name)
    return match[1] if match else ""


@contextmanager
def translate_read_errors(file: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except TaskonomyError, MemoryError:
        raise
    except Exception as error:  # nibabel has no common base for its parsing errors
        reason = " ".join(str(error).split())[:200]
        raise TaskonomyError(
            f"{file} is empty, cut short or not a {kind} file ({reason}). Download it again."
        ) from error

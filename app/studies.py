"""What studies are called in the picker and in links."""

from collections.abc import Iterable
from pathlib import Path

from taskonomy_core.loading import SHIPPED, get_shipped_path


def list_studies(given: Iterable[str]) -> dict[str, Path]:
    """The user's studies, then the shipped ones, by names that reveal no more than a file name."""
    available: dict[str, Path] = {}
    for path in dict.fromkeys(
        [*(Path(text).resolve() for text in given), *(get_shipped_path(name).resolve() for name in SHIPPED)]
    ):
        name, copy = path.name, 1
        while name in available:
            copy += 1
            name = f"{path.name} ({copy})"
        available[name] = path
    return available

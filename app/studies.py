"""What studies are called in the picker and in links."""

from collections.abc import Iterable
from pathlib import Path

from taskonomy_core.loading import SHIPPED, get_shipped_path


def list_studies(given_paths: Iterable[str]) -> dict[str, Path]:
    """The user's studies, then the shipped ones, by names that reveal no more than a file name."""
    paths_by_name: dict[str, Path] = {}
    for path in dict.fromkeys(
        [*(Path(text).resolve() for text in given_paths), *(get_shipped_path(name).resolve() for name in SHIPPED)]
    ):
        name, suffix = path.name, 1
        while name in paths_by_name:
            suffix += 1
            name = f"{path.name} ({suffix})"
        paths_by_name[name] = path
    return paths_by_name

"""Downloaded tar archives, unpacked once into the cache."""

import gzip
import tarfile
import tempfile
import zlib
from pathlib import Path

from precompute.datasets.files.cache import get_entry_path
from taskonomy_core.errors import TaskonomyError

MAX_EXPANSION = 100  # measured series compress less than tenfold
UNCHECKED_BYTES = 2**28


def is_archive(file: Path) -> bool:
    return file.name.lower().endswith((".tgz", ".tar", ".tar.gz"))


def unpack_archive(archive: Path, cache: Path) -> Path:
    directory = get_entry_path(cache, archive)
    if directory.exists():
        return directory
    remaining_bytes = max(MAX_EXPANSION * archive.stat().st_size, UNCHECKED_BYTES)

    def check_member(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        nonlocal remaining_bytes
        if (remaining_bytes := remaining_bytes - member.size) < 0:
            raise TaskonomyError(
                f"{archive} unpacks to more than {MAX_EXPANSION} times its size, which no dataset does, so nothing was "
                "unpacked. If you trust it, unpack it yourself and give its directory."
            )
        return tarfile.data_filter(member, destination)

    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as temporary_directory:
        staging = Path(temporary_directory, "whole")
        staging.mkdir()
        try:
            with tarfile.open(archive) as members:
                members.extractall(staging, filter=check_member)
        except tarfile.FilterError as error:
            raise TaskonomyError(
                f"{archive} holds {error.tarinfo.name!r}, which leads outside its directory or is no plain file, so "
                "nothing was unpacked. Download it again from its source."
            ) from error
        except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            reason = str(error).splitlines()[0]
            raise TaskonomyError(f"{archive} is empty, cut short or damaged ({reason}). Download it again.") from error
        if not directory.exists():  # another process may have created it first
            staging.rename(directory)
    return directory

"""Text as users save it: its encoding, its separators and its numbers."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

lazy from bs4 import UnicodeDammit

from taskonomy_core.errors import TaskonomyError

SAVED_ENCODINGS = ["utf-8", "cp1252"]  # in this order, after whatever a byte order mark says
SEPARATORS = ",;\t|"
MISSING_WORDS = {"", "n/a", "na", "nan", "#n/a", "null", "none", "-", "–"}
THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")

Row = tuple[int, list[str]]
"""A line number and its cells, without surrounding spaces."""


def read_text(path: Path) -> str:
    return decode(path.read_bytes(), str(path))


def decode(content: bytes, name: str) -> str:
    if not content:  # UnicodeDammit takes an empty result for a failure
        return ""
    decoded = UnicodeDammit(content, user_encodings=SAVED_ENCODINGS)
    if decoded.contains_replacement_characters:
        raise TaskonomyError(f"{name} is not a text file. Save it as text in UTF-8.")
    return decoded.unicode_markup or ""


def split_rows(text: str, separator: str, name: str) -> Iterable[Row]:
    """The rows that hold anything."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise TaskonomyError(f"{name}, line {reader.line_num}: {error}. Check its quotation marks.") from error


def normalize_heading(cell: str) -> str:
    """`Trial Type` and `trial_type` are one heading."""
    return re.sub(r"[\W_]+", "_", cell.casefold()).strip("_")


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """The same for spellings that differ only in letter case, spacing, Unicode form or a closing period."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("\0", " ").split()).removesuffix(".")


def parse_numbers(cells: list[tuple[int, str]], name: str, what: str) -> list[float]:
    """Numbers with a decimal point or a decimal comma, and percentages as fractions; NaN where there is none."""
    with_comma = [(line, cell) for line, cell in cells if "," in cell]
    with_point = [(line, cell) for line, cell in cells if "." in cell] if with_comma else []
    for mark, marked in (("comma", with_comma), ("point", with_point)):
        if not marked or not all(THOUSANDS_OR_DECIMALS.fullmatch(cell) for _, cell in marked):
            continue
        line, cell = marked[0]
        raise TaskonomyError(
            f"{name}, line {line}: the {mark} in {cell!r} could mark decimals or thousands. "
            "Save numbers with a decimal point and no thousands separator."
        )
    numbers = []
    for line, cell in cells:
        try:
            literal = cell.replace(",", ".").replace("−", "-").replace("_", "?")  # float() would read 1_0 as 10
            literal = f"{literal[:-1].strip()}e-2" if literal.endswith("%") else literal
            numbers.append(math.nan if cell.casefold() in MISSING_WORDS else float(literal))
        except ValueError as error:
            raise TaskonomyError(
                f"{name}, line {line}: found {cell[:40]!r} where {what} belongs. Write a plain number, such as 1.25."
            ) from error
    return numbers


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def join_with_and(names: list[str], max_count: int = 8) -> str:
    names = names if len(names) <= max_count else [*names[: max_count - 1], f"{len(names) - max_count + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def format_distinctly(first: float, second: float, min_decimals: int = 3) -> tuple[str, str]:
    """With enough decimals to show their difference, up to 8."""
    decimals = next((count for count in range(min_decimals, 8) if f"{first:.{count}f}" != f"{second:.{count}f}"), 8)
    decimals = min_decimals if first == second else decimals
    return f"{first:.{decimals}f}", f"{second:.{decimals}f}"


def parse_amounts(texts: Iterable[str]) -> dict[str, str]:
    """NAME=NUMBER pairs, as in links and on the command line."""
    if unpaired := [text for text in texts if "=" not in text]:
        raise TaskonomyError(f"Found {unpaired[0]!r} where STATE=NUMBER belongs.")
    return {name: amount for name, _, amount in (text.rpartition("=") for text in texts)}

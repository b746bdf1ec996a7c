"""The table of families, which the split keeps together."""

from collections.abc import Set
from pathlib import Path

from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.records import read_records
from precompute.datasets.options import normalize_subject
from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.text import MISSING_WORDS

_HEADINGS = {
    "subject": ("subject", "subject_id", "sub", "participant_id", "participant"),
    "family": ("family", "family_id", "familyid"),
}


def read_families(file: Path, subjects: Set[str], exclusions: ExclusionLog) -> dict[str, str]:
    families_by_subject: dict[str, str] = {}
    for line, cells, _ in read_records(file, _HEADINGS, tuple(_HEADINGS)):
        family = normalize_subject(cells["family"])
        if (
            family not in MISSING_WORDS
            and families_by_subject.setdefault(normalize_subject(cells["subject"]), family) != family
        ):
            raise TaskonomyError(f"{file}, line {line}: {cells['subject']} is in a second family. Keep one.")
    return match_families(families_by_subject, subjects, str(file), exclusions)


def match_families(listed: dict[str, str], subjects: Set[str], file: str, exclusions: ExclusionLog) -> dict[str, str]:
    """`listed` is by normalized subject."""
    families = {
        subject: listed[normalize_subject(subject)] for subject in subjects if normalize_subject(subject) in listed
    }
    if subjects and not families:
        raise TaskonomyError(
            f"{file} gives a family to none of the data's subjects: it has {format_truncated_list(listed) or 'none'}, "
            f"and the data have {format_truncated_list(sorted(subjects))}. Use the same names."
        )
    for subject in sorted(subjects - families.keys()):
        exclusions.add("Subjects missing from the table of families, split as families of one", subject)
    return families

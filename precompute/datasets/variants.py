"""Choosing one variant of the series for the whole study: a mixture would put processing differences between states."""

from collections.abc import Callable, Mapping, Sized

from precompute.datasets.exclusions import UNUSED_ATLAS, ExclusionLog
from precompute.datasets.files.images import is_dense
from precompute.datasets.options import ReadOptions
from taskonomy_core.errors import TaskonomyError, format_truncated_list

MIN_COMPLETENESS = 0.8  # of the runs that the most complete variant has


def choose_variant(
    runs: Mapping[str, Sized], rank: Callable[[str], tuple], options: ReadOptions, exclusions: ExclusionLog
) -> str:
    requested = (options.variant or "").casefold()
    matching = [name for name in runs if name.casefold() == requested] or [
        name for name in runs if requested in name.casefold()
    ]
    if not matching:
        raise TaskonomyError(
            f"No series match `variant={options.variant}`. The data have {format_truncated_list(runs, 30)}.",
            [{"variant": None}],
        )
    atlas, parcellated = options.loaded_atlas, [name for name in matching if not is_dense(name)]
    dense = [name for name in matching if is_dense(name)]
    # A given atlas selects the dense variants.
    usable = atlas.select_variants(dense) if atlas and dense else parcellated
    if not usable:
        raise TaskonomyError(
            f"The series ({format_truncated_list(matching)}) have a value for each voxel or vertex. Give `atlas` to "
            "average them by region: a NIfTI label image for volumes, a .dlabel.nii for CIFTI, a .label.gii for GIFTI."
        )
    max_count = max(len(runs[name]) for name in usable)
    complete = [name for name in usable if len(runs[name]) >= MIN_COMPLETENESS * max_count]
    chosen = min(complete, key=lambda name: (name.endswith(".gii"), rank(name), len(name), name))
    for name in runs:
        if name != chosen:
            exclusions.add("Other variants of the series", name)
    if atlas and not is_dense(chosen):
        exclusions.add(UNUSED_ATLAS, str(options.atlas))
    return chosen

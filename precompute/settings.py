"""The settings that every study has, whatever its model."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    model_validator,
)

from taskonomy_core.errors import TaskonomyError

Share = Annotated[float, Field(gt=0, lt=1)]
RegionMaskCount = Annotated[int, Field(gt=0, multiple_of=3)]  # equally many of each kind of mask

DEFAULT_WINDOW_FRAMES = 20
MAX_POOL_SIZE = 8  # a pool of n needs 2**n - n - 1 models for every target

Presets = dict[str, dict[str, Any]]
"""By preset, the values that differ from the fields' defaults."""

PAPER_PREPROCESSING: dict[str, Any] = {
    "high_pass_seconds": 0,
    "spike_threshold": 0,
    "design_correction": False,
    "balance": "none",
}


class Settings(BaseModel):
    """The settings of preprocessing, the splits and the experiment. docs/training.md explains each.

    The defaults are the `cpu` preset. A model adds its own in a subclass, whose `presets` extend these.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    presets: ClassVar[Presets] = {
        "quick": {"held_out_samples": 96},
        "paper-small": PAPER_PREPROCESSING | {"subset_share": 0.1},
        "paper": PAPER_PREPROCESSING,
    }

    model: str = "autoencoder"

    window_frames: PositiveInt | Literal["auto"] = "auto"
    haemodynamic_lag_seconds: NonNegativeFloat = 3.6
    merge_gap_seconds: NonNegativeFloat = 2.0
    high_pass_seconds: NonNegativeFloat | Literal["auto"] = "auto"
    spike_threshold: NonNegativeFloat = 3.0
    design_correction: bool = True
    balance: Literal["frames", "none"] = "frames"
    held_out_share: Share = 0.2
    validation_share: Share = 0.1
    split_seed: NonNegativeInt = 0
    subset_share: Share = 0.01
    subset_min_windows: PositiveInt = 8

    patch_frames: PositiveInt = 2
    mask_ratio: Share = 0.5
    mask_kinds: Literal["all", "region"] = "all"
    pool_size: Annotated[int, Field(ge=1, le=MAX_POOL_SIZE)] = 5
    held_out_samples: PositiveInt = 240
    held_out_region_masks: RegionMaskCount = 48
    stack_size: PositiveInt = 12

    _preset: str = PrivateAttr("cpu")

    @classmethod
    def from_preset(cls, preset: str, values: Mapping[str, Any]) -> Self:
        """The preset, overridden by `values`."""
        if preset not in REPEATS:
            raise TaskonomyError(f"`preset` must be one of {', '.join(REPEATS)}; found {preset!r}.")
        layers = (vars(owner).get("presets", {}).get(preset, {}) for owner in cls.__mro__)
        settings = cls(**ChainMap(dict(values), *layers))
        settings._preset = preset
        return settings

    @property
    def preset(self) -> str:
        """The preset that these settings started from."""
        return self._preset

    @property
    def frame_count(self) -> int:
        """The length of a window. Until preprocessing has resolved "auto", the longest that it may choose."""
        if self.window_frames == "auto":
            return DEFAULT_WINDOW_FRAMES - DEFAULT_WINDOW_FRAMES % self.patch_frames
        return self.window_frames

    @property
    def token_count(self) -> int:
        return self.frame_count // self.patch_frames

    @model_validator(mode="after")
    def _validate_window(self) -> Self:
        if self.frame_count % self.patch_frames or self.token_count < 2:
            raise ValueError(
                f"`window_frames` ({self.frame_count}) must be two or more whole patches of {self.patch_frames} frames"
            )
        return self


class Repeats(NamedTuple):
    """Not settings, since a later run may add to them."""

    seeds: int
    controls: bool


REPEATS = {
    "quick": Repeats(1, False),
    "cpu": Repeats(5, True),
    "paper-small": Repeats(5, False),
    "paper": Repeats(1, False),
}


def list_changed_settings(settings: Settings, paper_values: dict[str, Any]) -> list[str]:
    return [
        f"{name.replace('_', ' ')} {getattr(settings, name):g} (paper: {value:g})"
        for name, value in paper_values.items()
        if getattr(settings, name) != value
    ]

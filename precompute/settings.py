"""Every setting that shapes a study, the presets, and TOML overrides."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationError,
    model_validator,
)

from taskonomy_core.errors import TaskonomyError, format_validation_error
from taskonomy_core.text import read_text

Share = Annotated[float, Field(gt=0, lt=1)]

DEFAULT_WINDOW_FRAMES = 20
MAX_POOL_SIZE = 8  # a pool of n needs 2**n - n - 1 models for every target


class Settings(BaseModel):
    """The defaults are the `cpu` preset. docs/training.md explains each."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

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
    width: PositiveInt = 64
    heads: PositiveInt = 2
    feedforward_ratio: PositiveInt = 2
    encoder_layers: PositiveInt = 1
    decoder_layers: PositiveInt = 1
    initialization: Literal["components", "random"] = "components"

    batch_size: PositiveInt = 16
    weight_decay: NonNegativeFloat = 0.01
    gold_steps: PositiveInt = 600
    fraction_steps: PositiveInt = 100
    transfer_steps: PositiveInt = 5
    learning_rate: PositiveFloat = 3e-3
    warm_learning_rate: PositiveFloat = 1.5e-4
    warm_up_share: Annotated[float, Field(ge=0, lt=1)] = 0.03
    decoder: Literal["fresh", "warm"] = "warm"
    output_ridge: NonNegativeFloat = 0
    pool_size: Annotated[int, Field(ge=1, le=MAX_POOL_SIZE)] = 5
    bank_samples: PositiveInt = 40
    held_out_samples: PositiveInt = 384
    held_out_region_masks: Annotated[int, Field(gt=0, multiple_of=3)] = 48
    stack_size: PositiveInt = 12
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    _preset: str = PrivateAttr("cpu")

    @property
    def preset(self) -> str:
        """The preset that `load_settings` started from."""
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
    def _validate_sizes(self) -> Self:
        if self.frame_count % self.patch_frames or self.token_count < 2:
            raise ValueError(
                f"`window_frames` ({self.frame_count}) must be two or more whole patches of {self.patch_frames} frames"
            )
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width ({self.width}) must be even and a multiple of heads ({self.heads})")
        if self.initialization == "components" and self.width < 4:
            raise ValueError(f"width ({self.width}) must be at least 4 to hold a principal component")
        return self


PAPER_PREPROCESSING: dict[str, Any] = {
    "high_pass_seconds": 0,
    "spike_threshold": 0,
    "design_correction": False,
    "balance": "none",
}
PAPER_PROCEDURE = PAPER_PREPROCESSING | {"initialization": "random", "decoder": "fresh"}

PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"width": 32, "gold_steps": 150, "fraction_steps": 30, "held_out_samples": 96},
    "cpu": {},
    # The size, steps, learning rate and weight decay come from benchmarks/tuning.py.
    "paper-small": {
        **PAPER_PROCEDURE,
        "subset_share": 0.1,
        "warm_up_share": 0.1,
        "width": 32,
        "learning_rate": 2e-2,
        "weight_decay": 0.1,
        "output_ridge": 60,
        "gold_steps": 1300,
        "fraction_steps": 1300,
        "transfer_steps": 110,
        "bank_samples": 384,
    },
    "paper": {
        **PAPER_PROCEDURE,
        "width": 1024,
        "heads": 16,
        "feedforward_ratio": 4,
        "encoder_layers": 8,
        "decoder_layers": 6,
        "batch_size": 32,
        "warm_up_share": 0.2,
        "learning_rate": 3e-5,
        "warm_learning_rate": 3e-5,
        "gold_steps": 5000,
        "fraction_steps": 500,
        "transfer_steps": 500,
        "bank_samples": 2048,
        "held_out_samples": 3072,
    },
}

# The linear model needs an eigendecomposition for each source and region mask.
MODEL_DEFAULTS: dict[str, dict[str, Any]] = {"linear": {"held_out_samples": 96, "held_out_region_masks": 12}}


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


def load_settings(preset: str = "cpu", config: str | Path | None = None, **overrides: Any) -> Settings:
    """A preset, overridden by a TOML file, overridden by keywords."""
    if preset not in PRESETS:
        raise TaskonomyError(f"`preset` must be one of {', '.join(PRESETS)}; found {preset!r}.")
    try:
        from_file = tomllib.loads(read_text(Path(config))) if config else {}
        given = from_file | overrides
        settings = Settings(**PRESETS[preset] | MODEL_DEFAULTS.get(str(given.get("model")), {}) | given)
    except tomllib.TOMLDecodeError as error:
        raise TaskonomyError(
            f"{config} is not valid TOML ({error}). Write one name = value pair on each line."
        ) from error
    except ValidationError as error:
        raise TaskonomyError(
            f"{config or 'Settings'}: {format_validation_error(error)}. The settings are "
            f"{', '.join(Settings.model_fields)}."
        ) from error
    settings._preset = preset
    return settings


def list_changed_settings(settings: Settings, paper_values: dict[str, Any]) -> list[str]:
    return [
        f"{name.replace('_', ' ')} {getattr(settings, name):g} (paper: {value:g})"
        for name, value in paper_values.items()
        if getattr(settings, name) != value
    ]

"""The autoencoder's settings. Needs no torch, so that `inspect` can check them."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from precompute.settings import Presets, Settings, Share

PAPER_PROCEDURE = {"initialization": "random", "decoder": "fresh"}


class AutoencoderSettings(Settings):
    presets: ClassVar[Presets] = {
        "quick": {"width": 32, "gold_steps": 150, "fraction_steps": 30},
        # The size, the steps and the optimizer come from benchmarks/tuning.py.
        "paper-small": {
            **PAPER_PROCEDURE,
            "feedforward_ratio": 2,
            "learning_rate": 1e-2,
            "weight_decay": 0.1,
            "projection_rate_share": 0.01,
            "output_ridge": 60,
            "gold_steps": 800,
            "fraction_steps": 800,
            "transfer_steps": 100,
            "bank_samples": 768,
            "held_out_samples": 384,
        },
        "paper": {
            **PAPER_PROCEDURE,
            "width": 1024,
            "heads": 16,
            "feedforward_ratio": 4,
            "encoder_layers": 8,
            "decoder_layers": 6,
            "batch_size": 32,
            "adam_beta1": 0.9,
            "adam_beta2": 0.999,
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

    width: PositiveInt = 64
    heads: PositiveInt = 2
    feedforward_ratio: PositiveInt = 1
    encoder_layers: PositiveInt = 1
    decoder_layers: PositiveInt = 1
    initialization: Literal["components", "random"] = "components"

    batch_size: PositiveInt = 16
    adam_beta1: Share = 0.8
    adam_beta2: Share = 0.95
    weight_decay: NonNegativeFloat = 0.01
    gold_steps: PositiveInt = 380
    fraction_steps: PositiveInt = 60
    transfer_steps: PositiveInt = 5
    learning_rate: PositiveFloat = 7e-3
    warm_learning_rate: PositiveFloat = 1.5e-4
    warm_up_share: Annotated[float, Field(ge=0, lt=1)] = 0.1
    decoder: Literal["fresh", "warm"] = "warm"
    projection_rate_share: PositiveFloat = 1
    output_ridge: NonNegativeFloat = 0
    bank_samples: PositiveInt = 40
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    @model_validator(mode="after")
    def _validate_network(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width ({self.width}) must be even and a multiple of heads ({self.heads})")
        if self.initialization == "components" and self.width < 4:
            raise ValueError(f"width ({self.width}) must be at least 4 to hold a principal component")
        if self.output_ridge and self.decoder == "warm":
            raise ValueError(f'output_ridge ({self.output_ridge:g}) must be 0 unless decoder is "fresh"')
        return self

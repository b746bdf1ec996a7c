"""The autoencoder in plain torch.nn layers: the truth that tests compare with, and the baseline that is timed."""

import math
from typing import Self

import torch
from torch import Tensor, nn

from precompute.models.autoencoder.network import Weights
from precompute.models.autoencoder.settings import AutoencoderSettings

LAYER_NAMES = {
    "attention_norm": "norm1.",
    "attention_in": "self_attn.in_proj_",
    "attention_out": "self_attn.out_proj.",
    "feedforward_norm": "norm2.",
    "feedforward_in": "linear1.",
    "feedforward_out": "linear2.",
}


class Transformer(nn.Module):
    def __init__(self, settings: AutoencoderSettings, layers: int) -> None:
        super().__init__()
        width = settings.width
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, settings.heads, settings.feedforward_ratio * width, 0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)
        positions = [
            [(math.cos if i % 2 else math.sin)(token / 10_000 ** (i // 2 * 2 / width)) for i in range(width)]
            for token in range(settings.token_count)
        ]
        self.register_buffer("positions", torch.tensor(positions), persistent=False)

    def transform(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.positions
        for layer in self.layers:
            tokens = layer(tokens)
        return self.norm(tokens)


class Encoder(Transformer):
    def __init__(self, settings: AutoencoderSettings, regions: int) -> None:
        super().__init__(settings, settings.encoder_layers)
        self.patches = nn.Conv1d(regions, settings.width, settings.patch_frames, stride=settings.patch_frames)
        self.mask_token = nn.Parameter(torch.zeros(settings.width))

    def forward(self, signal: Tensor, input_mask: Tensor) -> Tensor:
        visible_share = nn.functional.avg_pool1d((~input_mask).float().mean(2), self.patches.stride)[:, :, None]
        embedded = self.patches((signal * ~input_mask).mT).mT - self.patches.bias
        tokens = torch.where(visible_share > 0, embedded / visible_share.clamp(min=1e-9).sqrt(), self.mask_token)
        return self.transform(tokens + self.patches.bias)


class Decoder(Transformer):
    def __init__(self, settings: AutoencoderSettings, regions: int) -> None:
        super().__init__(settings, settings.decoder_layers)
        self.regions = regions
        self.output = nn.Linear(settings.width, settings.patch_frames * regions)

    def forward(self, latents: Tensor) -> Tensor:
        return self.output(self.transform(latents)).reshape(len(latents), -1, self.regions)


class SetDecoder(nn.Module):
    """Eq. 5: a projection of the joined representations, then the mean of one or more decoders."""

    def __init__(self, projection: Weights, branches: list[Decoder]) -> None:
        super().__init__()
        weight, bias = projection["projection.weight"][0].T, projection["projection.bias"][0, 0]
        self.projection = nn.Linear(weight.shape[1], len(weight))
        self.projection.load_state_dict({"weight": weight, "bias": bias})
        self.branches = nn.ModuleList(branches)

    def forward(self, latents: Tensor) -> Tensor:
        inputs = self.projection(latents).chunk(len(self.branches), dim=-1)
        return torch.stack([branch(part) for branch, part in zip(self.branches, inputs, strict=True)]).mean(0)


class PlainAutoencoder(nn.Module):
    def __init__(self, settings: AutoencoderSettings, regions: int) -> None:
        super().__init__()
        self.encoder = Encoder(settings, regions)
        self.decoder = Decoder(settings, regions)

    def forward(self, signal: Tensor, input_mask: Tensor) -> Tensor:
        return self.decoder(self.encoder(signal, input_mask))

    @classmethod
    def from_weights(cls, weights: Weights, settings: AutoencoderSettings) -> Self:
        """The same network as a stack of one."""
        regions = weights["decoder.output.bias"].shape[-1] // settings.patch_frames
        state = {}
        for name, stacked in weights.items():
            *path, kind = name.split(".")
            tensor = stacked[0, 0] if kind != "weight" or path[-1].endswith("norm") else stacked[0].T
            if name == "encoder.patches.weight":
                tensor = tensor.reshape(settings.width, settings.patch_frames, regions).mT
            if path[-1] in LAYER_NAMES:
                name = f"{path[0]}.layers.{path[1]}.{LAYER_NAMES[path[-1]]}{kind}"
            state[name] = tensor
        network = cls(settings, regions)
        network.load_state_dict(state)
        return network

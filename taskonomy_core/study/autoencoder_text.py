"""The autoencoder's part of the methods paragraph. It is in the core because older manifests lack it."""

from collections.abc import Mapping
from typing import Any


def describe_autoencoder(settings: Mapping[str, Any]) -> str:
    transfer_rate = settings["warm_learning_rate" if settings["decoder"] == "warm" else "learning_rate"]
    mask_kinds = "region" if settings["mask_kinds"] == "region" else "region, time or both"
    ridge = settings.get("output_ridge")
    solved = f" Its output layer was then solved in closed form, with a ridge penalty of {ridge:g}." if ridge else ""
    return (
        f"For each state a masked autoencoder (width {settings['width']}, {settings['heads']} heads, feed-forward "
        f"ratio {settings['feedforward_ratio']}, {settings['encoder_layers']} encoder and {settings['decoder_layers']} "
        f"decoder layer(s), patches of {settings['patch_frames']} frames, {settings['mask_ratio']:.0%} masked by "
        f"{mask_kinds}) was trained for {settings['gold_steps']:,} steps in batches of "
        f"{settings['batch_size']}, with AdamW at {settings['learning_rate']:g} (weight decay "
        f"{settings['weight_decay']:g}), a warm-up over the first {settings['warm_up_share']:.0%} of the steps and "
        f"cosine annealing. For transfer, source encoders were frozen and a {settings['decoder']} decoder was adapted "
        f"for {settings['transfer_steps']:,} steps at {transfer_rate:g}, on a fixed bank of at least "
        f"{settings['bank_samples']:,} masked samples of the target.{solved}"
    )

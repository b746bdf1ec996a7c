import math

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.plain_model import PlainAutoencoder, SetDecoder
from precompute.masking.masks import draw_masks
from precompute.models.autoencoder import network, stacks
from precompute.models.autoencoder.settings import AutoencoderSettings

SETTINGS = AutoencoderSettings(width=12, heads=3, encoder_layers=2, decoder_layers=2)
REGIONS = 7


def randomize(shapes, models, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return {
        name: (0.4 * torch.randn(models, *w.shape[1:], generator=generator)).requires_grad_()
        for name, w in shapes.items()
    }


def draw_stack(models):
    return randomize(network.create_random_weights(SETTINGS, REGIONS, torch.Generator()), models)


def draw_inputs(models):
    generator = torch.Generator().manual_seed(1)
    masks = draw_masks(6, REGIONS, SETTINGS, np.random.default_rng(1))
    return torch.randn(models, 6, 20, REGIONS, generator=generator), torch.from_numpy(masks.to_array())[None]


@pytest.mark.parametrize("branches", [1, 3])
def test_a_set_decoder_matches_plain_torch_layers(branches):
    decoders, width = draw_stack(2 * branches), SETTINGS.width
    projection = randomize(
        {
            f"projection.{name}": torch.zeros(1, rows, branches * width)
            for name, rows in (("weight", 3 * width), ("bias", 1))
        },
        2,
    )
    latents = torch.randn(2, 6, SETTINGS.token_count, 3 * width, generator=torch.Generator().manual_seed(2))
    output = network.decode(decoders | projection, latents, SETTINGS)
    for index in range(2):
        members = (stacks.select_model(decoders, index * branches + branch) for branch in range(branches))
        plain_branches = [PlainAutoencoder.from_weights(member, SETTINGS).decoder for member in members]
        expected = SetDecoder(stacks.select_model(projection, index), plain_branches)(latents[index])
        torch.testing.assert_close(output[index], expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("models", [1, 3])
def test_outputs_and_gradients_match_plain_torch_layers(models):
    stack, (signal, input_mask) = draw_stack(models), draw_inputs(models)
    output = network.reconstruct(stack, signal, input_mask, SETTINGS)
    losses = network.compute_residuals(output.clone(), signal, input_mask).square().sum((1, 2, 3)) / input_mask.sum()
    output.backward(network.compute_loss_gradient(output.clone(), signal, input_mask.float()))
    for index in range(models):
        plain = PlainAutoencoder.from_weights(stacks.select_model(stack, index), SETTINGS)
        expected = plain(signal[index], input_mask[0])
        loss = nn.functional.mse_loss(expected[input_mask[0]], signal[index][input_mask[0]])
        loss.backward()
        torch.testing.assert_close(output[index], expected, atol=2e-5, rtol=1e-4)
        torch.testing.assert_close(losses[index], loss)
        gradients = PlainAutoencoder.from_weights(
            {name: w.grad[index : index + 1] for name, w in stack.items()}, SETTINGS
        )
        assert sum(p.numel() for p in plain.parameters()) == sum(w[0].numel() for w in stack.values())
        for gradient, parameter in zip(gradients.parameters(), plain.parameters(), strict=True):
            torch.testing.assert_close(gradient.detach(), parameter.grad, atol=2e-5, rtol=1e-3)


def test_hidden_entries_cannot_reach_the_output():
    stack, (signal, input_mask) = draw_stack(2), draw_inputs(2)
    output = network.reconstruct(stack, signal, input_mask, SETTINGS)
    assert torch.equal(output, network.reconstruct(stack, signal.masked_fill(input_mask, 1e6), input_mask, SETTINGS))
    assert not torch.equal(output, network.reconstruct(stack, signal.masked_fill(~input_mask, 1), input_mask, SETTINGS))


def test_loss_counts_hidden_entries_only():
    signal = torch.tensor([1.0, 2.0, 100.0]).view(1, 1, 1, 3)
    gradient = network.compute_loss_gradient(
        torch.zeros_like(signal), signal, torch.tensor([1.0, 1.0, 0.0]).view_as(signal)
    )
    assert gradient.flatten().tolist() == [-1, -2, 0]


def test_positions_are_sinusoidal():
    expected = [math.sin(3), math.cos(3), math.sin(0.03), math.cos(0.03)]
    assert network.compute_positional_encoding(5, 4, torch.device("cpu"), torch.float32)[3].tolist() == pytest.approx(
        expected
    )


def test_the_three_kinds_of_mask_each_hide_about_half():
    masks = torch.from_numpy(draw_masks(30, 100, SETTINGS, np.random.default_rng(0)).to_array())
    whole_regions, whole_frames = masks.all(1).sum(1), masks.all(2).sum(1)
    assert list(zip(whole_regions.tolist(), whole_frames.tolist(), strict=True)) == [(50, 0), (0, 10), (29, 6)] * 10
    assert masks.float().mean((1, 2)).tolist() == pytest.approx([0.5] * 30, abs=0.01)
    assert torch.equal(masks[:, ::2], masks[:, 1::2])
    assert len(masks.unique(dim=0)) == 30

"""Where models train, and in which precision."""

import os
import platform
import time

import torch

from precompute.models.autoencoder.settings import AutoencoderSettings
from taskonomy_core.errors import TaskonomyError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0][:200]
        raise TaskonomyError(f"The device {name!r} cannot be used ({reason}). Try `device=cpu`.") from error
    return device


def get_training_dtype(settings: AutoencoderSettings, device: torch.device) -> torch.dtype:
    """bfloat16 only where the hardware has it: emulated, it is far slower than float32."""
    if settings.precision != "auto":
        return getattr(torch, settings.precision)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def read_clock(device: torch.device) -> float:
    """A clock reading taken once the device has finished its queued work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def describe_hardware(settings: AutoencoderSettings, device: torch.device) -> str:
    if device.type == "cuda":
        processor = torch.cuda.get_device_name(device)
    elif device.type == "cpu":
        processor = f"{torch.cpu.get_capabilities().get('cpu_name') or 'CPU'}, {os.cpu_count()} cores"
    else:
        processor = device.type
    precision = str(get_training_dtype(settings, device)).removeprefix("torch.")
    return f"{processor}, {platform.system()} {platform.machine()}, trained in {precision}"

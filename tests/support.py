import itertools
import json
import subprocess
import sys
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from cognitive_taskonomy.app.cli import main
from cognitive_taskonomy.app.view import View
from precompute.datasets.readers import open_dataset
from precompute.models.autoencoder.settings import AutoencoderSettings
from precompute.preprocessing.prepare import prepare
from taskonomy_core import load_study
from taskonomy_core.tables import import_table

ROOT = Path(__file__).parents[1]
SHIPPED = ROOT / "data" / "studies"
SHARED = ROOT.parent / "shared"

TINY = AutoencoderSettings(
    window_frames=20,
    width=16,
    heads=2,
    encoder_layers=1,
    batch_size=6,
    gold_steps=6,
    fraction_steps=3,
    transfer_steps=3,
    bank_samples=12,
    held_out_samples=24,
    stack_size=3,
    precision="float32",
)


def get_shared_path(relative):
    """A file of the reference data, which is not part of the repository."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}")
    return path


def write_real_dataset(out, layout, subjects):
    get_shared_path("data/hcp")
    command = [
        sys.executable,
        get_shared_path("make_datasets.py"),
        out,
        "--layout",
        layout,
        "--subjects",
        str(subjects),
    ]
    subprocess.run(command, check=True, capture_output=True)
    return out


def prepare_files(root, settings=TINY, **options):
    return prepare(open_dataset(root, **options), settings)


def assert_same_study(first, second):
    first, second = load_study(first), load_study(second)
    pd.testing.assert_frame_equal(first.distances, second.distances, check_exact=True)
    for name in first.extras.keys() | second.extras.keys():
        pd.testing.assert_frame_equal(first.get_table(name), second.get_table(name), check_exact=True)


def write_config(path, settings=TINY):
    path.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.model_dump().items()))
    return path


def parse_table(text, **options):
    return import_table(BytesIO(text.encode() if isinstance(text, str) else text), "table.csv", **options)


def create_table_study(distances):
    """From {(target, sources): distance}, where sources is a string of one-letter names."""
    rows = "".join(f"{target},{'+'.join(sources)},{distance!r}\n" for (target, sources), distance in distances.items())
    return parse_table("target,sources,distance\n" + rows)


def run_cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


MARKUP_NAMES = ["<b>bold</b>", "$\\frac{x$", "=SUM(A1)", "*a* :smile: [b](c)", "_lead", "@www.a.org"]


def create_markup_table():
    pairs = itertools.permutations(MARKUP_NAMES, 2)
    return "target,sources,distance\n" + "".join(f"{t},{s},{1 + n % 7 / 10}\n" for n, (t, s) in enumerate(pairs))


def change_settings(data, **changes):
    """For settings that do not affect preprocessing."""
    return replace(data, settings=data.settings.model_copy(update=changes))


def create_view(study, **choices):
    return View.create_default(study).replace(study, **choices)

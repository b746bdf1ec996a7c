"""`taskonomy simulate`"""

from pathlib import Path
from typing import Any

import click

lazy from precompute.simulation.forward import write_dataset
lazy from precompute.simulation.planted import PlantedDesign, create_planted_inputs
lazy from precompute.simulation.surrogate import DEFAULT_BLOCKS, RealFiles, create_surrogate_inputs

from .options import FILE


@click.command()
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed gives the same dataset.")
@click.option("--subjects", type=click.IntRange(1, 2000), show_default="20, or all in --maps", help="Subjects.")
@click.option(
    "--blocks", type=click.IntRange(1, 200), show_default="4, or 32 with --maps", help="Per state and subject."
)
@click.option("--states", type=click.IntRange(2, 300), show_default="9", help="Drawn states.")
@click.option("--groups", type=click.IntRange(1), show_default="3", help="Planted groups of similar states.")
@click.option("--regions", type=click.IntRange(2, 5000), show_default="60", help="Drawn regions.")
@click.option("--null", is_flag=True, default=None, help="Keep the group labels but plant nothing.")
@click.option("--unequal", is_flag=True, default=None, help="Give states different lengths and numbers of blocks.")
@click.option("--maps", type=FILE, help="Real activation maps (.npz with subjects, conditions, beta).")
@click.option("--background", type=FILE, help="Their subjects' resting runs (.npz with subjects, signal).")
@click.option("--events", type=FILE, help="Real HCP event files (a tar archive of EVs directories).")
def simulate(
    out: Path, seed: int, maps: Path | None, background: Path | None, events: Path | None, **sizes: Any
) -> None:
    """Write a generated dataset to OUT, ready for precompute.

    Alone it draws its own activation maps, with planted groups of states. With --maps, --background and --events
    it makes a surrogate from real HCP ingredients. Studies made from either say that they are not measured.
    """
    given = {name: value for name, value in sizes.items() if value is not None}
    if maps and background and events:
        if drawn_only := sorted(given.keys() - {"subjects", "blocks"}):
            raise click.UsageError(f"--{drawn_only[0]} applies to drawn maps; leave it out when you give --maps.")
        files = RealFiles(maps, background, events)
        inputs = create_surrogate_inputs(files, seed, given.get("subjects"), given.get("blocks", DEFAULT_BLOCKS))
    elif maps or background or events:
        raise click.UsageError("A surrogate needs all of --maps, --background and --events.")
    else:
        inputs = create_planted_inputs(PlantedDesign(**given), seed)
    runs = write_dataset(out, inputs)
    click.echo(f"{inputs.card.origin.title}: wrote {runs:,} runs to {out}")

"""The tables of a study, and the checks that they pass on the way in and out."""

import numpy as np
import pandas as pd
import pyarrow as pa

from taskonomy_core.errors import format_truncated_list

REQUIRED_TABLES = ("states", "distances")
ACTIVATION_TABLES = ("activation_covariances", "activation_maps", "activation_regions")

COLUMNS: dict[str, dict[str, pa.DataType]] = {
    "states": {"state": pa.string(), "paradigm": pa.string(), "label": pa.string()},
    "distances": {
        "seed": pa.int64(),
        "kind": pa.string(),
        "target": pa.string(),
        "sources": pa.list_(pa.string()),
        "loss": pa.float64(),
        "distance": pa.float64(),
    },
    "subject_losses": {
        "seed": pa.int64(),
        "kind": pa.string(),
        "target": pa.string(),
        "sources": pa.list_(pa.string()),
        "losses": pa.list_(pa.float64()),
        "shares": pa.list_(pa.float64()),
    },
    "embeddings": {"state": pa.string(), "latent": pa.list_(pa.float32()), "x": pa.float32(), "y": pa.float32()},
    "region_errors": {"target": pa.string(), "model": pa.string(), "region": pa.string(), "error": pa.float32()},
    "connections": {
        "hidden_region": pa.string(),
        "visible_region": pa.string(),
        "gradient": pa.float32(),
        "correlation": pa.float32(),
    },
    "activations": {"state": pa.string(), "region": pa.string(), "activation": pa.float32()},
    "connectivity_similarity": {"target": pa.string(), "source": pa.string(), "similarity": pa.float32()},
    "examples": {
        "state": pa.string(),
        "mask": pa.string(),
        "region": pa.string(),
        "frame": pa.int16(),
        "signal": pa.float32(),
        "reconstruction": pa.float32(),
        "hidden": pa.bool_(),
    },
    "activation_covariances": {
        "fold": pa.int8(),
        "held_out": pa.bool_(),
        "stable": pa.list_(pa.float32()),
        "noise": pa.list_(pa.float32()),
        "mean_products": pa.list_(pa.float32()),
    },
    "activation_maps": {
        "state_index": pa.int16(),
        "statistic": pa.string(),
        "run_position": pa.int16(),
        "values": pa.list_(pa.float32()),
    },
    "activation_regions": {"region": pa.string(), "scale": pa.float32(), "reliability": pa.float32()},
}
COLUMNS["replication"] = {"half": pa.int8()} | COLUMNS["distances"] | COLUMNS["subject_losses"]


def create_empty_table(name: str) -> pd.DataFrame:
    return pa.schema(COLUMNS[name]).empty_table().to_pandas()


def conform_table(name: str, table: pa.Table) -> pa.Table:
    """Give the known columns their types and keep any others. Raises ValueError."""
    missing = [column for column in COLUMNS[name] if column not in table.column_names]
    if missing:
        raise ValueError(f"it lacks the columns {format_truncated_list(missing)}")
    if not table.num_rows:
        raise ValueError("it has no rows")
    fields = [pa.field(field.name, COLUMNS[name].get(field.name, field.type)) for field in table.schema]
    table = table.cast(pa.schema(fields))
    for column in COLUMNS[name]:
        if pa.types.is_floating(table[column].type):
            continue
        if table[column].null_count:
            raise ValueError(f"its column {column} has empty cells")
    return table


def check_rows(name: str, table: pd.DataFrame, states: pd.DataFrame) -> None:
    """Check that a table makes sense beside the study's states. Raises ValueError."""
    named = {state for column in ("state", "target") if column in table for state in table[column].unique()}
    if name == "distances":
        named.update(*table["sources"])
    if unknown := sorted(named - set(states["state"])):
        raise ValueError(f"it names states that states.parquet lacks: {format_truncated_list(unknown)}")
    if name == "states":
        for column in ("state", "label"):
            if len(repeated := table.loc[table[column].duplicated(), column]):
                raise ValueError(f"it repeats the {column} {format_truncated_list(repeated)}")
    if name == "distances":
        _check_transfers(table[table["kind"] == "transfer"])
    if name == "subject_losses":
        _check_subject_losses(table)
    if name == "replication":
        if set(table["half"]) != {0, 1}:
            raise ValueError("its column half does not hold exactly 0 and 1")
        for _, half in table.groupby("half"):
            check_rows("distances", half, states)
            _check_subject_losses(half)


def _check_subject_losses(table: pd.DataFrame) -> None:
    if len({*map(len, table["losses"]), *map(len, table["shares"])}) != 1:
        raise ValueError("its lists are not all of one length")
    gold = table[table["kind"] == "gold"].groupby(["seed", "target"]).size()
    if (gold != 1).any() or len(gold) != table.groupby(["seed", "target"]).ngroups:
        raise ValueError("it does not have one gold model for each seed and target")


def _check_transfers(transfers: pd.DataFrame) -> None:
    if transfers.empty:
        raise ValueError("it has no rows of kind transfer")
    if not (np.isfinite(transfers["distance"]) & (transfers["distance"] >= 0)).all():
        raise ValueError("some of its distances are missing, negative or infinite")
    seen = set()
    for seed, target, sources in zip(transfers["seed"], transfers["target"], transfers["sources"], strict=True):
        members = frozenset(sources)
        if not members or target in members or len(members) < len(sources):
            raise ValueError(f"a transfer to {target} has the sources {list(sources)}")
        if (seed, target, members) in seen:
            raise ValueError(
                f"the transfer from {format_truncated_list(sources)} to {target} stands twice for seed {seed}"
            )
        seen.add((seed, target, members))

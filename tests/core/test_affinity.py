import math

import pandas as pd
import pytest

from taskonomy_core import affinity
from tests.support import create_table_study, parse_table

SINGLES = {("a", "b"): 1.0, ("a", "c"): 2.0, ("a", "d"): 3.0, ("b", "a"): 4.0, ("b", "c"): 2.0}
STEP = math.sqrt(1.5)


def test_affinity_is_standardised_within_target_and_size():
    table = affinity.compute_affinities(create_table_study(SINGLES | {("a", "bc"): 1.0, ("a", "cd"): 9.0}))
    assert dict(
        zip(table["target"] + "<" + table["sources"].str.join(""), table["affinity"], strict=True)
    ) == pytest.approx({"a<b": STEP, "a<c": 0, "a<d": -STEP, "b<a": -1, "b<c": 1, "a<bc": 1, "a<cd": -1})


def test_rows_are_targets():
    matrix = affinity.compute_single_source_matrix(create_table_study(SINGLES), "distance")
    assert (matrix.loc["a", "b"], matrix.loc["b", "a"]) == (1, 4)


def test_distances_that_do_not_vary_give_zero():
    study = create_table_study(
        {("a", "b"): 0.3, ("a", "c"): 0.1 + 0.2, ("a", "d"): 0.3, ("a", "bc"): 2.0, ("b", "a"): 0.0}
    )
    assert affinity.compute_affinities(study)["affinity"].tolist() == [0] * 5


def test_outgoing_and_incoming():
    study = create_table_study(SINGLES)
    assert affinity.compute_outgoing_affinity(study).to_dict() == pytest.approx(
        {"a": -1, "b": STEP, "c": 0.5, "d": -STEP}
    )
    assert affinity.compute_incoming_distance(study).dropna().to_dict() == {"a": 2, "b": 3}


def test_pairwise_prediction():
    table = affinity.compute_pairwise_predictions(create_table_study(SINGLES | {("a", "bd"): 1.0, ("b", "ad"): 1.0}))
    known, unknown = table.loc[table["size"] == 2, "predicted"]
    assert known == 2
    assert pd.isna(unknown)


def test_analyses_use_the_mean_over_seeds():
    study = parse_table("seed,target,sources,distance\n0,a,b+c,1\n1,a,c+b,2\n")
    assert study.transfers["distance"].tolist() == [1.5]

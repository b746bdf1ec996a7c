"""Transfer tables as pandas and spreadsheets write them."""

import shutil
import subprocess
import zipfile
from io import BytesIO

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from taskonomy_core import TaskonomyError, allocate
from taskonomy_core.text import decode
from tests.support import parse_table

TASKS = ["depth", "édges", "normals", "shading", "texture"]
OPTIONS = {"values": "distance", "rows": "targets"}


def create_matrix(names=TASKS):
    values = np.random.default_rng(0).uniform(1.1, 1.9, (len(names), len(names))).round(3)
    np.fill_diagonal(values, np.nan)
    return pd.DataFrame(values, names, names)


def convert_to_long(matrix):
    return matrix.rename_axis(index="target", columns="sources").stack().dropna().rename("distance").reset_index()


def convert_to_workbook(table):
    table.to_excel(stream := BytesIO())
    return stream.getvalue()


def assert_reads_as(content, matrix, **options):
    transfers = parse_table(content, **options).transfers
    found = {(row.target, *row.sources): row.distance for row in transfers.itertuples()}
    assert found == pytest.approx(matrix.stack().dropna().to_dict())


def add_margins(matrix, name, aggregate):
    matrix = matrix.assign(**{name: matrix.agg(aggregate, axis=1)})
    return pd.concat([matrix, matrix.agg(aggregate).to_frame(name).T]).round(3)


@pytest.mark.parametrize("name", ["Grand Total", "All", "Total Result", "Mean", "Gesamtergebnis"])
@pytest.mark.parametrize("aggregate", ["mean", "sum"])
def test_margins_on_either_or_both_edges_are_no_task(name, aggregate):
    both = add_margins(create_matrix(), name, aggregate)
    for table in (both, both.iloc[:-1], both.iloc[:, :-1]):
        assert_reads_as(table.to_csv(), create_matrix(), **OPTIONS)


@pytest.mark.parametrize(
    "names",
    [
        {"Std": "std"},
        {"Mean": "mean", "SD": "std", "SEM": "sem", "Min": "min", "Max": "max", "N": "count"},
        {"Std. Dev.": "std", "Average": "mean"},
        {"Mittelwert": "mean", "Standardabweichung": "std"},
    ],
    ids=lambda names: " ".join(names),
)
def test_summary_statistics_on_either_or_both_edges_are_no_task(names):
    matrix = create_matrix()
    columns, rows = (matrix.agg(list(names.values()), axis=axis).round(3) for axis in (1, 0))
    wide, rows = matrix.join(columns.set_axis(list(names), axis=1)), rows.set_axis(list(names))
    for table in (wide, pd.concat([matrix, rows]), pd.concat([wide, rows])):
        assert_reads_as(table.to_csv(), matrix, **OPTIONS)


@pytest.mark.parametrize("name", ["Std", "SD"])
def test_a_column_of_deviations_between_repeats_is_not_supervised(name):
    study = parse_table(create_matrix().assign(**{name: [0.01, 0.03, 0.02, 0.05, 0.01]}).to_csv(), **OPTIONS)
    assert allocate(study, 1).supervised == allocate(parse_table(create_matrix().to_csv(), **OPTIONS), 1).supervised
    assert f"Left out 5 transfer(s) in a row or column of summaries ({name.lower()})" in study.notes[1]


@pytest.mark.parametrize("name", ["sum", "std", "sem", "max"])
def test_a_task_named_like_a_margin_stays(name):
    matrix = create_matrix([*TASKS, name])
    assert_reads_as(matrix.to_csv(), matrix, **OPTIONS)


def test_sem_stays_among_other_tasks_that_are_only_sources():
    matrix = create_matrix([*TASKS, "sem"]).iloc[:-2]
    assert_reads_as(matrix.to_csv(), matrix, **OPTIONS)


@pytest.mark.parametrize("seeds", [[0, 1, 2, 3], list("abcd")])
@pytest.mark.parametrize(
    "summaries", [{}, {"mean": "mean"}, {"Avg": "mean", "SD": "std"}, {"moyenne": "mean"}, {"": "mean"}], ids=str
)
def test_a_summary_over_seeds_is_no_repeat(seeds, summaries):
    long = convert_to_long(create_matrix())
    values = long[["distance"]].to_numpy() + np.random.default_rng(0).normal(0, 0.05, (len(long), 4)).round(3)
    columns = dict(zip(seeds, values.T, strict=True))
    columns |= {name: pd.DataFrame(values).agg(function, axis=1).round(3) for name, function in summaries.items()}
    table = pd.concat(long.assign(seed=seed, distance=column) for seed, column in columns.items())
    study = parse_table(table.to_csv(index=False))
    assert study.distances["distance"].tolist() == pytest.approx(values.T.ravel())
    assert set(study.distances["seed"]) == {0, 1, 2, 3}
    assert (f"Left out {20 * len(summaries)} transfer(s) whose seed is a summary" in study.notes[-1]) == bool(summaries)


def test_a_table_of_means_and_deviations_is_one_repeat():
    long = convert_to_long(create_matrix())
    table = pd.concat([long.assign(seed="mean"), long.assign(seed="std", distance=0.01)])
    assert_reads_as(table.to_csv(index=False), create_matrix())


def create_captioned_workbook(matrix, left, top, left_range):
    """The names are in row 2 and column B."""
    with pd.ExcelWriter(stream := BytesIO(), engine="openpyxl") as writer:
        matrix.to_excel(writer, sheet_name="table", startrow=1, startcol=1)
        sheet = writer.sheets["table"]
        for caption, cells in ((left, left_range), (top, "C1:G1")):
            sheet[cells.partition(":")[0]] = caption
            sheet.merge_cells(cells)
    return stream.getvalue()


@pytest.mark.parametrize("left_range", ["A3:A7", "A2:A7", "A1:A7", "B1:B2", "A1:B2"])
@pytest.mark.parametrize("source_names", [TASKS, list("vwxyz")], ids=["same names", "other names"])
def test_merged_captions_give_a_matrix_its_direction(left_range, source_names):
    matrix = create_matrix().set_axis(source_names, axis=1)
    for content in (
        create_captioned_workbook(matrix, "Target", "Source", left_range),
        create_captioned_workbook(matrix.T, "Source task", "Target task", left_range),
    ):
        assert_reads_as(content, matrix, values="distance")
        as_csv = pd.DataFrame(openpyxl.load_workbook(BytesIO(content)).active.values).to_csv(index=False, header=False)
        assert_reads_as(as_csv, matrix, values="distance")


@pytest.mark.parametrize("index", [["target", "sources"], ["seed", "sources", "target"]])
def test_the_merged_index_cells_of_pandas_apply_to_each_of_their_rows(index):
    table = pd.concat(convert_to_long(create_matrix() + seed - 0.5).assign(seed=seed) for seed in (0, 1))
    content = convert_to_workbook(table.groupby(index)[["distance"]].mean())
    assert openpyxl.load_workbook(BytesIO(content)).active.merged_cells.ranges
    assert_reads_as(content, create_matrix())


@pytest.mark.parametrize("save", [pd.DataFrame.to_csv, convert_to_workbook])
@pytest.mark.parametrize("source_names", [TASKS, list("vwxyz")], ids=["same names", "other names"])
def test_a_matrix_may_follow_a_column_of_row_numbers(save, source_names):
    matrix = create_matrix().set_axis(source_names, axis=1)
    numbered = matrix.T.rename_axis("source").reset_index()
    for table in (numbered, numbered.iloc[::-1], numbered.set_axis(range(1, 6)).rename_axis("No.")):
        assert_reads_as(save(table), matrix, values="distance")


def test_a_row_of_totals_may_be_named_under_the_row_numbers():
    table = create_matrix().rename_axis("target").reset_index()
    table.loc["Total"] = table.sum(numeric_only=True)
    assert_reads_as(table.to_csv(), create_matrix(), values="distance")


def test_a_matrix_may_follow_a_column_of_groups():
    table = create_matrix().rename_axis("target").reset_index().set_axis(["3D", "2D", "3D", "3D", "2D"])
    assert_reads_as(table.to_csv(), create_matrix(), values="distance")


@pytest.mark.parametrize(("index", "columns"), [("target", "sources"), ("sources", "target")])
@pytest.mark.parametrize("save", [pd.DataFrame.to_csv, convert_to_workbook])
@pytest.mark.parametrize("margins", [False, True])
def test_a_pandas_pivot_keeps_its_direction(index, columns, save, margins):
    pivot = convert_to_long(create_matrix()).pivot_table(["distance"], index, columns, margins=margins)
    assert_reads_as(save(pivot), create_matrix(), values="distance")


def test_a_spreadsheet_pivot_keeps_its_direction():
    table = add_margins(create_matrix().T, "Total Result", "sum").rename_axis("sources")
    assert_reads_as("Sum - distance,target,,,,,\n" + table.to_csv(), create_matrix(), values="distance")


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_files_saved_by_libreoffice(tmp_path):
    long = convert_to_long(create_matrix())
    (tmp_path / "pivot.xlsx").write_bytes(
        convert_to_workbook(long.pivot_table(["distance"], "sources", "target", margins=True))
    )
    (tmp_path / "long.xlsx").write_bytes(convert_to_workbook(long))
    # The CSV options are the separator, the quote and the encoding: 1 is Windows-1252, 65535 UTF-16.
    for index, form in enumerate(
        ["xlsx", "csv:Text - txt - csv (StarCalc):59,34,1", "csv:Text - txt - csv (StarCalc):9,34,65535"]
    ):
        command = [
            "soffice",
            f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}",
            "--headless",
            "--convert-to",
            form,
        ]
        subprocess.run(
            [*command, "--outdir", tmp_path / str(index), *tmp_path.glob("*.xlsx")], check=True, capture_output=True
        )
    files = list(tmp_path.glob("[012]/*"))
    assert len(files) == 6
    for file in files:
        assert_reads_as(file.read_bytes(), create_matrix(), values="distance")


@pytest.mark.parametrize("names", [["CS+", "CS-", "C++", "a+b"], ["faces, famous", "a;b", "(x)", "go & stop"]])
def test_joiners_inside_names_stay(names):
    matrix = create_matrix(names)
    assert_reads_as(convert_to_long(matrix).to_csv(index=False), matrix)
    assert_reads_as(matrix.to_csv(), matrix, **OPTIONS)


@pytest.mark.parametrize(
    "written",
    [
        "CS++b",
        "b + CS+",
        "CS+;b",
        "CS+, b",
        "['CS+', 'b']",
        "['CS+' 'b']",
        "('b', 'CS+')",
        "{'b', 'CS+'}",
        '["b","CS+"]',
        "[b, CS+]",
        'c("b", "CS+")',
    ],
)
def test_a_set_however_it_is_written(written):
    table = pd.DataFrame({"target": ["CS+", "b", "t"], "sources": ["b", "CS+", written], "distance": 1.0})
    for separator in ",;\t":
        assert parse_table(table.to_csv(index=False, sep=separator)).transfers["sources"].iloc[-1] == ("CS+", "b")


@pytest.mark.parametrize("title", ["", "Accuracy,2026\n\n"])
def test_sources_that_share_no_name_with_the_targets(title):
    matrix = create_matrix().fillna(1.5).set_axis([f"net_{index}" for index in range(5)], axis=1)
    assert_reads_as(title + matrix.to_csv(), matrix, **OPTIONS)


def test_three_decimals_after_a_comma_in_a_semicolon_file():
    text = convert_to_long(create_matrix()).to_csv(sep=";", decimal=",", float_format="%.3f", index=False)
    assert_reads_as(text, create_matrix())


@pytest.mark.parametrize("write", [str, lambda value: f"{100 * value:.1f}", "{:.1%}".format])
def test_accuracies_in_percent_or_fractions_give_one_study_with_its_diagonal(write):
    accuracies = pd.DataFrame([[0.95, 0.86], [0.5, 0.9]], ["a", "b"], ["a", "b"])
    study = parse_table(accuracies.map(write).to_csv(), values="affinity", rows="targets")
    assert study.transfers["distance"].tolist() == pytest.approx([0.14, 0.5])
    assert study.own_distances == pytest.approx({"a": 0.05, "b": 0.1})


def test_a_placeholder_diagonal_is_left_out_and_counted():
    study = parse_table("target,a,b\na,0,0.8\nb,0.6,0\n", values="affinity")
    assert (study.own_distances, "2 value(s) on the diagonal as placeholders" in study.notes[-1]) == ({}, True)


def test_a_typed_matrix_may_omit_its_last_diagonal_cell():
    assert len(parse_table("target,a,b\na,,1\nb,2\n", values="distance").transfers) == 2


def test_an_explicit_option_wins_or_is_reported():
    assert_reads_as(
        create_matrix().T.rename_axis("target").to_csv(), create_matrix(), values="distance", rows="sources"
    )
    study = parse_table("target,sources,distance\na,b,0.75\n", values="affinity", rows="sources")
    assert (study.transfers["distance"].item(), "`rows` was not used" in study.notes[-1]) == (0.25, True)


@pytest.mark.parametrize("name", ["é", "µ", "Ä", "→", "ß", "任务", "a\N{NO-BREAK SPACE}b", "ÿ€"])
def test_valid_utf8_is_never_garbled(name):
    for text in (name, f"target,sources,distance\n{name},b,1\n", f"{name},{name}1\n" * 40):
        assert decode(text.encode(), "table.csv") == text


def create_parquet(**columns):
    pq.write_table(pa.table(columns), stream := BytesIO(), compression="zstd")
    return stream.getvalue()


def create_long_workbook():
    with zipfile.ZipFile(stream := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "<row><c><v>1</v></c></row>" * 1_000_100)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("create_content", "message"),
    [
        (
            lambda: "\n".join(
                f"t{row}," + ",".join(f"t{n}" if not row else "1" for n in range(1100)) for row in range(1100)
            ),
            "limit is 1,000 tasks",
        ),
        (lambda: ("1," * 3000 + "\n") * 3000, "6,000,000 cells"),
        (lambda: create_parquet(target=pa.DictionaryArray.from_arrays([0] * 50_000, ["a" * 10**6])), "unpacks to more"),
        (lambda: create_parquet(target=pa.ListArray.from_arrays([0, 10**7], pa.nulls(10**7, pa.int8()))), "cells"),
        (create_long_workbook, "1,000,000 rows"),
    ],
    ids=["wide matrix", "many cells", "parquet dictionary", "parquet list", "workbook"],
)
def test_a_table_past_a_limit_is_refused_before_it_is_decoded(create_content, message):
    with pytest.raises(TaskonomyError, match=message):
        parse_table(create_content())

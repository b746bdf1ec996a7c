from io import BytesIO

import openpyxl
import pandas as pd
import pytest

from taskonomy_core import TaskonomyError, allocate, load_study
from taskonomy_core.tables import AmbiguousTableError, cells
from tests.support import get_shared_path, parse_table

CLEAN = "target,sources,distance\né,b,1.5\nb,é,0.25\nc,é+b,2\n"
DESCRIPTION = {("é", ("b",)): 1.5, ("b", ("é",)): 0.25, ("c", ("b", "é")): 2}


def read(content, **options):
    transfers = parse_table(content, **options).transfers
    return {(row.target, row.sources): row.distance for row in transfers.itertuples()}


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(stream := BytesIO())
    return stream.getvalue()


ROWS = [
    ["Results"],
    [],
    [None, "Target", "Sources", "Distance"],
    [None, "é", "b", 1.5],
    [None, "b", "é", 0.25],
    [None, "c", "é+b", 2],
]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , ").replace("+", " + "),
        CLEAN.replace("\n", "\r\n\r\n,,\r\n"),
        CLEAN.replace("\n", "\r"),
        "My transfers, January\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("target,sources,distance", "Target,SOURCE,Distance"),
        CLEAN.replace("c,é+b", "c,É+B"),
        CLEAN + CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        workbook([["notes"]], ROWS),
        pd.DataFrame(
            {"target": ["é", "b", "c"], "sources": [["b"], ["é"], ["é", "b"]], "distance": [1.5, 0.25, 2]}
        ).to_parquet(),
    ],
    ids=range(16),
)
def test_a_table_as_users_save_it(content):
    assert read(content) == DESCRIPTION


def test_names_stay_text():
    assert read("target,sources,distance\nNA,007,1\n1e3,None,2\n") == {("NA", ("007",)): 1, ("1e3", ("None",)): 2}


def test_tasks_that_differ_only_in_case_stay_apart_when_the_table_pairs_them():
    assert read("target,sources,distance\nT,t,1\nt,T,2\n") == {("T", ("t",)): 1, ("t", ("T",)): 2}


def test_what_is_left_out_is_counted():
    study = parse_table(CLEAN + "b,b+c,1\nc,b,n/a\né,b,1.5\n")
    assert len(study.transfers) == 3
    assert study.notes == (
        "Read as a row per transfer under the header on line 1, with 'distance' as distance: 3 value(s) among 3 tasks.",
        "Left out 1 transfer(s) with the target among its own sources: line 5.",
        "Left out 1 transfer(s) without a value: line 6.",
        "Left out 1 transfer(s) repeated: line 7.",
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n1,2\n", "the columns target, sources and distance"),
        ("target,sources,distance\n", "no transfer"),
        (CLEAN + "c,b,far\n", "line 5: found 'far'"),
        (CLEAN + "c,b,-1\n", "line 5: found the distance -1"),
        (CLEAN + "c,b,inf\n", "line 5: found inf"),
        (CLEAN + "c,,1\n", "line 5: a value has no source"),
        (CLEAN + "c,b,1,5\n", "line 5: found 4 cells"),
        (CLEAN + "é,b,1.6\n", "lines 2 and 5"),
        ("target\tsources\tdistance\na\tb\t1,234\n", "decimals or thousands"),
        ("target;sources;distance\na;b;1.234\nb;a;950,5\n", "the point in '1.234'"),
        (CLEAN + "c,b\n", "line 5: found 2 cells under 3 headings, so the row is cut short"),
        ("target,a,b,c\na,,1,2\nb,3\nc,5,6,\n", "line 3: .* cut short"),
        (b"PAR1 cut", "damaged Parquet"),
        (b"PK\x03\x04 cut", "not a readable .xlsx"),
        (workbook(ROWS, ROWS), "each of the sheets"),
    ],
    ids=range(16),
)
def test_refusals_name_the_cause(content, message):
    with pytest.raises(TaskonomyError, match=f"table.csv.*{message}"):
        parse_table(content)


def test_a_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(cells, "MAX_ROWS", 3)
    with pytest.raises(TaskonomyError, match="more than 3 rows"):
        parse_table(CLEAN)


def test_affinities_become_distances():
    assert read("target,sources,affinity\na,b,0.75\nb,a,0.5\n") == {("a", ("b",)): 0.25, ("b", ("a",)): 0.5}
    assert read("target,sources,affinity\na,b,2\nb,a,-1\n") == {("a", ("b",)): 0, ("b", ("a",)): 3}


@pytest.mark.parametrize(
    "matrix",
    [
        ",a,b\na,,1\nb,2,\n",
        '"a","b"\n"a",NA,1\n"b",2,NA\n',
        "Title\n;a;b;Mean\na;0;1;0,5\nb;2;0;1\nTotal;2;1;\n",
        pd.DataFrame([[None, 1], [2, None]], ["a", "b"], ["a", "b"]).to_parquet(),
    ],
    ids=range(4),
)
def test_a_matrix_is_asked_about_and_never_guessed(matrix):
    with pytest.raises(AmbiguousTableError, match="`values="):
        parse_table(matrix)
    with pytest.raises(AmbiguousTableError, match="`rows="):
        parse_table(matrix, values="distance")
    assert read(matrix, values="distance", rows="targets") == {("a", ("b",)): 1, ("b", ("a",)): 2}
    assert read(matrix, values="distance", rows="sources") == {("a", ("b",)): 2, ("b", ("a",)): 1}


def test_a_matrix_can_say_its_direction_in_its_corner():
    assert read("source \\ target,a,b\na,,1\nb,2,\n", values="distance") == {("a", ("b",)): 2, ("b", ("a",)): 1}


def test_an_unnamed_value_column_is_asked_about():
    with pytest.raises(AmbiguousTableError, match="'score'"):
        parse_table("target,source,score\na,b,0.25\n")
    assert read("target,source,score\na,b,0.25\n", values="affinity") == {("a", ("b",)): 0.75}


def test_stanfords_affinities_open_as_they_are():
    study = load_study(get_shared_path("data/stanford/affinity.csv"))
    only_sources = set(study.state_names) - set(study.targets)
    assert len(study.targets) == 22
    assert only_sources >= {"colorization", "jigsaw"}
    best = (
        pd.read_csv(get_shared_path("data/stanford/optima.csv"))
        .query("budget == 8 and max_sources == 2")["objective"]
        .item()
    )
    assert allocate(study, 8, 2, exclude=only_sources).objective == pytest.approx(best, abs=1e-7)

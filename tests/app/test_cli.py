import json
import os
import shutil
import subprocess
import zipfile

import pytest

from taskonomy_core import allocate, load_study
from tests.browser import TASKONOMY
from tests.support import run_cli, write_config


def assert_refused(result, message):
    assert result.exit_code != 0
    assert result.stdout == ""
    assert message in result.stderr


@pytest.mark.parametrize("command", ["dashboard", "simulate", "inspect", "precompute", "allocate", "export", "compare"])
def test_help(command):
    result = run_cli(command, "--help")
    assert result.exit_code == 0
    assert f"{command} [OPTIONS]" in result.stdout


def test_from_files_to_a_bundle(small_dataset, tmp_path):
    dataset = shutil.copytree(small_dataset, tmp_path / "data")
    with (events := next(dataset.rglob("s01.txt"))).open("a") as stream:
        stream.write("900\t20\t1\n")
    summary = json.loads(run_cli("inspect", dataset, "--json").stdout)
    assert (summary["subjects"], summary["regions"], summary["tr_seconds"]) == (6, 12, 0.72)
    assert list(summary["blocks"].values()) == [12] * 4
    (outside,) = (message for message in summary["dropped"] if events.parents[1].name in message)
    assert outside.startswith("Blocks outside their run: 1 (SIM_s01 at 900 s")

    study, config = tmp_path / "study", write_config(tmp_path / "tiny.toml")
    trained = run_cli("precompute", small_dataset, "--out", study, "--config", config, "--title", "Mine", "--seeds", 2)
    assert "Over 2 repeats, the agreement between repeats" in trained.stdout
    assert "100%" in trained.stderr
    assert " left" in trained.stderr
    assert load_study(study).manifest.title == "Mine"

    answer = json.loads(run_cli("allocate", study, "--budget", 2, "--max-sources", 2, "--json").stdout)
    assert (answer["status"], len(answer["supervised"]), answer["provenance"]) == ("optimal", 2, "simulated")
    assert answer["objective"] == pytest.approx(sum(assignment["distance"] for assignment in answer["assignments"]))

    agreement = json.loads(run_cli("compare", study, study, "--json").stdout)
    assert [row["agreement"] for row in agreement] == pytest.approx([1, 1, 1])

    run_cli(
        "export", study, "--out", tmp_path / "b.zip", "--figures", "fig3a, fig4b", "--formats", "csv", "--budget", 2
    )
    with zipfile.ZipFile(tmp_path / "b.zip") as bundle:
        assert [name for name in bundle.namelist() if name.startswith("fig")] == ["fig3a.csv", "fig4b.csv"]
        assert bundle.read("fig4b.csv").count(b"supervised") == 2


def test_allocate_takes_the_same_options_as_python(working_memory):
    flags = (
        "--budget 4.5 --max-sources 2 --exact --require wm_0BK_body --exclude WM_2bk_body --source-only WM_0bk_tools"
    )
    more = ["--weight", "2-back faces=3", "--cost", "WM_0bk_body=0.5", "--alternatives", 2, "--json"]
    expected = allocate(
        working_memory,
        4.5,
        2,
        exact=True,
        require=["WM_0bk_body"],
        exclude=["WM_2bk_body"],
        source_only=["WM_0bk_tools"],
        weights={"WM_2bk_faces": 3},
        costs={"WM_0bk_body": 0.5},
        alternatives=2,
    )
    assert len(expected.alternatives) == 2
    assert json.loads(run_cli("allocate", "hcp-wm", *flags.split(), *more).stdout) == expected.to_dict() | {
        "provenance": "measured"
    }


def test_an_infeasible_program_is_an_answer():
    result = run_cli("allocate", "hcp-wm", "--budget", 0, "--json")
    answer = json.loads(result.stdout)
    assert (result.exit_code, answer["status"], answer["objective"], answer["smallest_budget"]) == (
        0,
        "infeasible",
        None,
        1,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("allocate nowhere --budget 1", "nowhere does not exist"),
        ("allocate . --budget 1", "is not a study"),
        ("allocate hcp-wm --budget -1", "--budget"),
        ("allocate hcp-wm", "one of --budget, a number of states, and --minutes"),
        ("allocate hcp-wm --budget 1 --cost x", "STATE=NUMBER"),
        ("export hcp-wm --out notes.txt", "ends in .zip"),
        ("export hcp-wm --out b.zip --figures fig9", "fig2a"),
        ("export hcp-wm --out notes.txt/b.zip", "notes.txt"),
        ("inspect . --json", "no layout"),
        ("simulate .", "not empty"),
        ("simulate new --maps notes.txt", "needs all of"),
        ("dashboard nowhere", "nowhere does not exist"),
    ],
)
def test_bad_input_gets_one_message_and_harms_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    assert_refused(run_cli(*arguments.split()), message)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("notes.txt", "mine")]


@pytest.mark.parametrize(
    ("toml", "message"),
    [("widht = 3", "widht: unknown name"), ("width = 31", "multiple of heads"), ("width", "not valid TOML")],
)
def test_bad_settings(small_dataset, tmp_path, toml, message):
    (tmp_path / "bad.toml").write_text(toml)
    assert_refused(run_cli("inspect", small_dataset, "--config", tmp_path / "bad.toml"), message)


@pytest.mark.parametrize("kept_share", [0, 0.5])
def test_a_cut_file_is_named_before_training(small_dataset, tmp_path, kept_share):
    file = sorted(shutil.copytree(small_dataset, tmp_path / "data").rglob("data.npy"))[3]
    file.write_bytes(file.read_bytes()[: int(kept_share * file.stat().st_size)])
    assert_refused(run_cli("precompute", tmp_path / "data", "--out", tmp_path / "study"), str(file))
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_only_the_autoencoder_needs_torch(small_dataset, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")

    def run_without_torch(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.run([*TASKONOMY, *map(str, arguments)], capture_output=True, text=True, env=environment)

    assert "optimal" in run_without_torch("allocate", "hcp-wm", "--budget", 3).stdout
    refused = run_without_torch("precompute", small_dataset, "--out", tmp_path / "study")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "train extra" in refused.stderr
    assert (
        run_without_torch("precompute", small_dataset, "--out", tmp_path / "study", "--model", "linear").returncode == 0
    )
    assert {"transfer", "pooled", "capacity"} <= set(load_study(tmp_path / "study").distances["kind"])

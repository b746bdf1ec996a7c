import io
import itertools
import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest

from precompute.datasets import hcp
from precompute.experiment.pipeline import Job, build_study
from taskonomy_core import TaskonomyError
from tests.readers.datasets import (
    EVENTS,
    FOUR_VERTICES,
    PARCELS,
    REGIONS,
    SUBJECTS,
    compute_z_scores,
    create_series,
    format_exclusions,
    format_table,
    get_state_frames,
    prepare_unfiltered,
    write_atlas,
    write_bids,
    write_cifti,
    write_file,
)
from tests.support import get_shared_path, prepare_files, write_real_dataset

NEUROMATCH_ORDER = ["MOTOR", "WM", "EMOTION", "GAMBLING", "LANGUAGE", "RELATIONAL", "SOCIAL"]


def test_three_layouts_give_the_same_windows_split_and_losses(tmp_path):
    studies, splits = [], []
    for layout in ("neuromatch", "bids", "hcp"):
        data = prepare_files(root := write_real_dataset(tmp_path / layout, layout, 6))
        splits.append((data.summary.fingerprint, data.subject_numbers, data.states, data.regions))
        two_states = prepare_files(root, states=[state.name for state in data.states[:2]])
        studies.append(build_study(two_states, tmp_path / f"{layout}.study", Job(seeds=1, controls=False)).distances)
    assert splits[0] == splits[1] == splits[2]
    for other in studies[1:]:
        pd.testing.assert_frame_equal(studies[0], other, check_exact=True)


@pytest.fixture(scope="module")
def seven_tasks(tmp_path_factory):
    """Real events with generated series, in the HCP layout and both of Neuromatch's."""
    root = tmp_path_factory.mktemp("seven")
    with tarfile.open(get_shared_path("data/hcp/evs.tar.gz")) as archive:
        subjects = sorted({name.partition("/")[0] for name in archive.getnames()})[:12]
        archive.extractall(root / "evs", [m for m in archive if m.name.startswith(tuple(subjects))], filter="data")
    for number, directory in enumerate(sorted((root / "evs").glob("*/*"))):
        subject, (_, task, direction) = directory.parent.name, directory.name.split("_")
        signal = create_series(number, hcp.RUN_FRAMES[task])
        results = shutil.copytree(directory, root / "hcp" / subject / "MNINonLinear/Results" / directory.name)
        write_cifti(results / f"{directory.name}_Atlas_MSMAll.dtseries.nii", signal, FOUR_VERTICES, 0.72)
        np.save(
            shutil.copytree(directory, root / "n100/subjects" / subject / task / directory.name) / "data.npy", signal.T
        )
        own = root / "n339/subjects" / subject
        shutil.copytree(directory / "EVs", own / "EVs" / directory.name)
        (own / "timeseries").mkdir(exist_ok=True)
        bold = 5 + 2 * NEUROMATCH_ORDER.index(task) + (direction == "LR")
        np.save(own / "timeseries" / f"bold{bold}_Atlas_MSMAll_Glasser360Cortical.npy", signal.T)
    np.save(root / "n339/regions.npy", [[name, "Visual", "1.2"] for name in REGIONS])
    for file in (root / "n100").rglob("mental.txt"):
        file.rename(file.with_name("ment.txt"))
    return root


def test_real_events_give_all_23_states_in_every_hcp_layout(seven_tasks, tmp_path):
    with tarfile.open(tmp_path / "hcp_task.tgz", "w:gz", compresslevel=1) as archive:
        archive.add(seven_tasks / "n339", "hcp_task")
    atlas = write_atlas(tmp_path / "a.dlabel.nii")
    sources = [*(seven_tasks / layout for layout in ("hcp", "n100", "n339")), tmp_path / "hcp_task.tgz"]
    found = [prepare_files(source, atlas=atlas) for source in sources]
    assert all(data.states == hcp.STATES and data.regions == tuple(REGIONS) for data in found)
    assert len({data.summary.fingerprint for data in found}) == 1
    chosen = prepare_files(seven_tasks / "n339", tasks=("motor", "Emotion"))
    assert (len(chosen.states), chosen.summary.runs) == (7, 48)
    with pytest.raises(TaskonomyError, match=r"no task REST.*MOTOR"):
        prepare_files(seven_tasks / "n339", tasks=("REST",))


def write_hcp(root, variants):
    for subject in SUBJECTS:
        directory = root / subject / "MNINonLinear/Results/tfMRI_WM_LR"
        for name, text in {
            "0bk_body": "20 30 1",
            "2bk_body": "90\t30\t1\n",
            "0bk_faces": "",
            "2bk_faces": "0 0 0",
        }.items():
            write_file(directory / "EVs" / f"{name}.txt", text)
        for variant in variants:
            space = PARCELS if "ptseries" in variant else FOUR_VERTICES
            write_cifti(directory / f"tfMRI_WM_LR_{variant}.nii", create_series(subject), space, 0.72)
    return root


def test_hcp_takes_one_variant_and_loads_around_what_is_missing(tmp_path):
    cleaned = "Atlas_MSMAll_hp0_clean_rclean_tclean.dtseries"
    root = write_hcp(tmp_path / "hcp", ["Atlas.dtseries", "Atlas_MSMAll.dtseries", cleaned, "Atlas.ptseries"])
    atlas = write_atlas(tmp_path / "a.dlabel.nii")
    (root / "05/MNINonLinear/Results/tfMRI_CONCAT_ALL").mkdir(parents=True)
    data = prepare_unfiltered(root, atlas=atlas)
    assert data.summary.layout == f"HCP Young Adult, {cleaned}.nii"
    assert list(data.windows) == ["WM_0bk_body", "WM_2bk_body"]
    assert "Subjects without a run: 1" in format_exclusions(data)
    assert prepare_unfiltered(root).summary.layout.endswith("Atlas.ptseries.nii")
    for file in sorted(root.rglob("*tclean*"))[:2]:
        file.unlink()
    assert prepare_unfiltered(root, atlas=atlas).summary.layout.endswith("Atlas_MSMAll.dtseries.nii")


@pytest.mark.parametrize("name", ["../escaped.txt", "a/../../../escaped.txt", "link"])
def test_an_archive_writes_nothing_outside_its_folder(tmp_path, name):
    with tarfile.open(tmp_path / "bad.tgz", "w:gz") as archive:
        member = tarfile.TarInfo(name)
        if name == "link":
            member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(member, io.BytesIO())
        archive.addfile(tarfile.TarInfo("link/escaped.txt"), io.BytesIO())
    with pytest.raises(TaskonomyError, match="leads outside its directory"):
        prepare_unfiltered(tmp_path / "bad.tgz", cache=tmp_path / "a" / "cache")
    assert [file.name for file in tmp_path.rglob("*") if file.is_file()] == ["bad.tgz"]


SAVED_SERIES = {
    "frames.npy": lambda file, signal: np.save(file, signal),
    "regions.npy": lambda file, signal: np.save(file, signal.T),
    "spaces.txt": lambda file, signal: np.savetxt(file, signal, header="a comment"),
    "indexed.csv": lambda file, signal: pd.DataFrame(signal, columns=REGIONS).to_csv(file),
    "numbered.csv": lambda file, signal: pd.DataFrame(signal).to_csv(file, index=False),
    "german.csv": lambda file, signal: write_file(
        file, "Mein Lauf;;;\n\n" + format_table(signal).replace("\t", ";").replace(".", ",") + ";;;\n"
    ),
    "units.tsv": lambda file, signal: write_file(file, format_table(signal).replace("\n", "\n-\t-\t-\t-\n", 1)),
    "run.ptseries.nii": lambda file, signal: write_cifti(file, signal, PARCELS),
}


def write_run_table(root, kind="frames.npy", header="subject,series,events,tr"):
    write_file(root / "events.tsv", EVENTS)
    for subject in SUBJECTS:
        SAVED_SERIES[kind](root / f"{subject}{kind}", create_series(subject))
    return write_file(root / "runs.csv", "\n".join([header, *(f"{s},{s}{kind},events.tsv,1" for s in SUBJECTS[::-1])]))


@pytest.mark.parametrize("kind", SAVED_SERIES)
def test_a_table_of_runs_gives_the_windows_of_the_same_data_in_bids(tmp_path, kind):
    expected = prepare_unfiltered(write_bids(tmp_path / "bids")).windows["look_places"].frames
    table = write_run_table(tmp_path / "own", kind, "My runs\n\nSubject ID,Series File,Events File,TR (s)")
    for given in (table, table.parent):
        np.testing.assert_array_equal(prepare_unfiltered(given).windows["places"].frames, expected)


def test_a_matrix_whose_time_axis_is_unclear_is_asked_about(tmp_path):
    table = write_run_table(tmp_path)
    for subject in SUBJECTS:
        np.save(tmp_path / f"{subject}frames.npy", np.random.default_rng(int(subject)).random((360, 200)))
    with pytest.raises(TaskonomyError, match=r"360 by 200.*column named rows"):
        prepare_unfiltered(table)
    write_file(table, table.read_text().replace(",tr", ",tr,rows").replace(",1", ",1,Regions"))
    assert prepare_unfiltered(table).summary.regions == 360


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("02frames", "gone", r"line 4: the series file 'gone.npy' does not exist"),
        ("02frames", "03frames", "lines 3 and 4 both list"),
        ("events,", "timing,", "needs a header with the columns subject, series, events"),
        (".tsv,1", ".tsv,fast", "'fast' where the TR in seconds belongs"),
    ],
)
def test_a_bad_table_of_runs(tmp_path, old, new, message):
    table = write_run_table(tmp_path)
    with pytest.raises(TaskonomyError, match=message):
        prepare_unfiltered(write_file(table, table.read_text().replace(old, new)))


def test_a_table_of_families_as_a_spreadsheet_saves_it(tmp_path):
    root = write_bids(tmp_path / "bids")
    families = write_file(
        tmp_path / "families.csv", "Subject;Age;Family_ID\n1;22;A\n2;22;a\n3;30;B\nsub-04;31;B\n9;25;C\n"
    )
    assert prepare_unfiltered(root, families=families).splitter.assign_folds().tolist() in ([0, 0, 1, 1], [1, 1, 0, 0])
    with pytest.raises(TaskonomyError, match="none of the data's subjects"):
        prepare_unfiltered(root, families=write_file(families, "subject,family\nx,1\n"))


def test_the_339_subject_layout_numbers_its_runs_by_task(tmp_path):
    """bold1 is rest; 5 and 6 are MOTOR's RL and LR; 8 is WM's LR."""
    runs = {1: None, 5: ("MOTOR_RL", "lf", 20), 6: ("MOTOR_LR", "lf", 60), 8: ("WM_LR", "0bk_body", 100)}
    for subject, (number, run) in itertools.product(range(4), runs.items()):
        directory = tmp_path / "subjects" / str(subject)
        (directory / "timeseries").mkdir(parents=True, exist_ok=True)
        np.save(
            directory / f"timeseries/bold{number}_Atlas_MSMAll_Glasser360Cortical.npy",
            create_series(10 * subject + number).T,
        )
        if run:
            write_file(directory / f"EVs/tfMRI_{run[0]}/{run[1]}.txt", f"{0.72 * run[2]}\t21.6\t1\n")
    np.save(tmp_path / "regions.npy", [[name, "Visual", "1.2"] for name in REGIONS])
    data = prepare_unfiltered(tmp_path)
    assert (data.summary.layout, data.regions) == ("Neuromatch (339-subject layout)", tuple(REGIONS))
    expected = {
        number: compute_z_scores(create_series(20 + number))[run[2] : run[2] + 30]
        for number, run in runs.items()
        if run
    }
    np.testing.assert_allclose(get_state_frames(data, "2", "MOTOR_lf"), np.r_[expected[6], expected[5]], atol=1e-3)
    np.testing.assert_allclose(get_state_frames(data, "2", "WM_0bk_body"), expected[8], atol=1e-3)
    assert "not in the catalogue: 4" in format_exclusions(data)
    assert data.summary.task_minutes == {"WM": 2.4, "MOTOR": 4.8}

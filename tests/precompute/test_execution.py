import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import chain
from types import SimpleNamespace

import psutil
import pytest
import torch
from distributed import LocalCluster

from benchmarks.plain_model import PlainAutoencoder
from precompute.experiment.pipeline import Job, build_study, estimate_study
from precompute.experiment.plan import Plan
from precompute.models import load_settings
from precompute.models.autoencoder import memory, training
from precompute.models.autoencoder.context import TrainingContext
from precompute.models.autoencoder.model import AutoencoderModel
from precompute.models.autoencoder.network import create_random_weights
from taskonomy_core import TaskonomyError, load_study
from tests.browser import TASKONOMY
from tests.support import TINY, assert_same_study, prepare_files, run_cli, write_config

SETTINGS = TINY.model_copy(update={"pool_size": 2, "gold_steps": 30})
JOB = Job(seeds=2)


@pytest.fixture(scope="module")
def data(small_dataset):
    return prepare_files(small_dataset, SETTINGS)


@pytest.fixture(scope="module")
def uninterrupted(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken") / "study"
    build_study(data, out, JOB)
    return out


def list_checkpoints(directory):
    return {file: file.stat().st_mtime_ns for file in directory.glob("study.work/results/*.parquet")}


@contextmanager
def start_precompute(dataset, directory, *options, item_count):
    config = write_config(directory / "tiny.toml", SETTINGS)
    command = [
        *TASKONOMY,
        "precompute",
        dataset,
        "--out",
        directory / "study",
        "--config",
        config,
        "--seeds",
        2,
        *options,
    ]
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            while len(list_checkpoints(directory)) < item_count:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            yield process
        finally:
            process.kill()


def test_the_plan_of_the_paper_has_1127_models():
    plan = Plan(tuple(f"s{number}" for number in range(23)), load_settings("paper"), seeds=1)
    assert (
        sum(item.count_models() for item in chain(*plan.list_stages().values())) == 1127 + 4 * 23
    )  # and fraction models and baselines


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_after_kills_and_ctrl_c_the_study_equals_an_unbroken_one(small_dataset, data, uninterrupted, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it, and children would too
    for sent, item_count in (("SIGKILL", 1), ("SIGINT", 8), ("SIGKILL", 24)):
        with start_precompute(small_dataset, tmp_path, item_count=item_count) as process:
            process.send_signal(getattr(signal, sent))
            assert "Traceback" not in process.communicate()[1]
        assert process.returncode != 0
        assert not (tmp_path / "study").exists()
    finished = list_checkpoints(tmp_path)
    build_study(data, tmp_path / "study", JOB)
    assert finished.items() < list_checkpoints(tmp_path).items()
    assert not list(tmp_path.rglob("*.partial"))
    assert_same_study(tmp_path / "study", uninterrupted)


def test_a_full_disk_loses_nothing(data, uninterrupted, tmp_path, monkeypatch):
    def raise_disk_full(_):
        if len(list_checkpoints(tmp_path)) >= 5:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(TaskonomyError, match=r"No space left.*same command"):
        patch.setattr(os, "fsync", raise_disk_full)
        build_study(data, tmp_path / "study", JOB)
    build_study(data, tmp_path / "study", JOB)
    assert_same_study(tmp_path / "study", uninterrupted)


def test_workers_stay_on_loopback_and_one_may_be_killed(small_dataset, data, uninterrupted, tmp_path):
    with start_precompute(small_dataset, tmp_path, "--workers", 2, item_count=3) as process:
        listeners = {}
        for member in (parent := psutil.Process(process.pid), *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                listeners[member] = {c.laddr.ip for c in member.net_connections() if c.status == "LISTEN"}
        assert set(chain(*listeners.values())) == {"127.0.0.1"}
        workers = [member for member, addresses in listeners.items() if addresses and member != parent]
        assert len(workers) == 2
        workers[0].kill()
        assert not (tmp_path / "study").exists()
        errors = process.communicate()[1]
        assert (process.returncode, "Traceback" in errors) == (0, False), errors
    finished = list_checkpoints(tmp_path)
    build_study(data, tmp_path / "study", JOB)  # without the activation tables, like `uninterrupted`
    assert list_checkpoints(tmp_path) == finished
    assert_same_study(tmp_path / "study", uninterrupted)


def test_a_cluster_gives_the_serial_study(data, uninterrupted, tmp_path):
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        build_study(data, tmp_path / "study", Job(seeds=2, scheduler=cluster.scheduler_address))
    assert_same_study(tmp_path / "study", uninterrupted)


def test_a_dry_run_counts_the_models_and_writes_nothing(small_dataset, data, uninterrupted, tmp_path):
    config = write_config(tmp_path / "tiny.toml", SETTINGS)
    said = run_cli(
        "precompute", small_dataset, "--out", tmp_path / "study", "--config", config, "--seeds", 2, "--dry-run"
    )
    assert f"Models:    {len(load_study(uninterrupted).distances)} " in said.stdout
    assert list(tmp_path.iterdir()) == [config]
    done, more = (estimate_study(data, uninterrupted, Job(seeds=seeds)) for seeds in (2, 4))
    assert done.remaining_model_count == done.seconds == 0 < more.seconds
    assert done.model_count <= more.remaining_model_count < more.model_count == 2 * done.model_count


def test_a_run_prints_its_estimate_once_and_samples_only_if_work_remains(data, tmp_path, capsys, monkeypatch):
    job = Job(seeds=1, controls=False, show_progress=True)
    model_count = len(build_study(data, tmp_path / "study", job).distances)
    assert capsys.readouterr().err.count(f"of which {model_count} are still to train") == 1
    monkeypatch.setattr(AutoencoderModel, "measure_costs", lambda *_: pytest.fail("a finished study was sampled"))
    build_study(data, tmp_path / "study", job)
    assert "of which 0 are still to train" in capsys.readouterr().err


def test_running_out_of_memory_halves_the_stack(data, uninterrupted, tmp_path, monkeypatch):
    fit, max_count = training.fit, 1

    def constrained(start, *arguments, **options):
        if len(start["decoder.output.bias"]) > max_count:
            raise torch.OutOfMemoryError
        return fit(start, *arguments, **options)

    monkeypatch.setattr(training, "fit", constrained)
    monkeypatch.setattr("gc.collect", lambda: 0)  # slow, and nothing was really allocated
    study = build_study(data, tmp_path / "study", JOB)
    assert study.distances["loss"].tolist() == pytest.approx(
        load_study(uninterrupted).distances["loss"].tolist(), rel=1e-4
    )
    max_count = 0
    with pytest.raises(TaskonomyError, match="too little free memory"):
        build_study(data, tmp_path / "other", JOB)


def test_the_memory_plan_bounds_what_a_step_holds(data):
    settings = load_settings("cpu", precision="float32")
    weights = {n: w.requires_grad_() for n, w in create_random_weights(settings, 360, torch.Generator()).items()}
    assert memory.count_weights(settings, 360, includes_encoder=True) == sum(w.numel() for w in weights.values())
    held = {}

    def hold(tensor):
        held[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    windows = torch.randn(1, settings.batch_size, 20, 360)
    with torch.autograd.graph.saved_tensors_hooks(hold, lambda tensor: tensor):
        output = training.reconstruct(weights, windows, windows > 0, settings)
    needed = sum(held.values()) + 2 * output.nbytes + 12 * memory.count_weights(settings, 360, True)
    assert needed < memory.estimate_model_bytes(settings, 360, includes_encoder=True) < 1.5 * needed


@pytest.mark.parametrize(("gibibytes", "min_count"), [(24, 4), (80, 12)])
def test_the_paper_preset_fits_the_card(monkeypatch, gibibytes, min_count):
    """Against the parameters of plain torch layers, with a gradient and AdamW's two moments for each."""
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=gibibytes * 2**30))
    settings = load_settings("paper")
    with torch.device("meta"):
        network = PlainAutoencoder(settings, 360)
    for includes_encoder, module in ((True, network), (False, network.decoder)):
        count = memory.count_fitting_models(settings, 360, includes_encoder, torch.device("cuda"))
        assert count >= min_count
        assert 0.3 < count * 4 * sum(p.nbytes for p in module.parameters()) / (gibibytes * 2**30) < 0.7


def test_workers_on_one_card_share_its_memory(monkeypatch, data):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=24 * 2**30))
    settings = load_settings("paper")
    stack, *_ = TrainingContext(
        settings, len(data.regions), torch.device("cuda"), workers_per_device=2
    ).split_into_stacks(range(12), True)
    assert (
        12 * 2**30 / 3 < len(stack) * memory.estimate_model_bytes(settings, len(data.regions), True) < 0.7 * 12 * 2**30
    )


def zero_middle_bytes(content):
    return content[: len(content) // 3] + bytes(200) + content[len(content) // 3 + 200 :]


@pytest.mark.parametrize("fingerprint_too", [False, True])
def test_damaged_work_is_recomputed_and_the_users_files_stay(data, uninterrupted, tmp_path, fingerprint_too):
    work = shutil.copytree(uninterrupted.with_name("study.work"), tmp_path / "study.work")
    files = [*sorted(work.glob("results/transfers-*"))[:3], *sorted(work.glob("weights/*"))[:3]]
    for file, damage in zip(files, [lambda _: b"", lambda content: content[:-20], zero_middle_bytes] * 2, strict=True):
        file.write_bytes(damage(file.read_bytes()))
    if fingerprint_too:
        (work / "fingerprint.json").write_text("{")
    own_files = [work / "thesis.partial", work / "results" / "notes.parquet"]
    for file in own_files:
        file.write_text("mine")
    build_study(data, tmp_path / "study", JOB)
    assert_same_study(tmp_path / "study", uninterrupted)
    assert [file.read_text() for file in own_files] == ["mine"] * 2

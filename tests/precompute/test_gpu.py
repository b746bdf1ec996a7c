from dataclasses import replace

import pytest
import torch
from distributed import LocalCluster

from precompute.experiment.pipeline import Job, build_study
from precompute.models.autoencoder import optimizer
from precompute.models.autoencoder.context import TrainingContext
from precompute.models.autoencoder.training import train_stack
from precompute.models.protocol import TrainingData
from precompute.preprocessing.splits import Repeat
from taskonomy_core import TaskonomyError, load_study
from tests.support import TINY, assert_same_study, prepare_files

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SETTINGS = TINY.model_copy(update={"pool_size": 2, "gold_steps": 30, "transfer_steps": 10, "warm_learning_rate": 3e-3})
JOB = Job(seeds=1, controls=True, device="cuda")
LARGE = SETTINGS.model_copy(update={"width": 512, "learning_rate": 1e-4, "gold_steps": 5, "precision": "bfloat16"})


@pytest.fixture(scope="module")
def data(small_dataset):
    return prepare_files(small_dataset, SETTINGS)


@pytest.fixture(scope="module")
def on_gpu(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("gpu") / "study"
    build_study(data, out, JOB)
    return out


@pytest.fixture
def allow_bytes():
    def allow(count):
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties().total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + count) / total)

    yield allow
    torch.cuda.set_per_process_memory_fraction(1.0)


def get_losses(study):
    return study.distances["loss"].tolist()


def test_a_gpu_gives_the_study_of_a_cpu(data, on_gpu, tmp_path):
    on_cpu = build_study(data, tmp_path / "study", JOB.model_copy(update={"device": "cpu"}))
    assert get_losses(load_study(on_gpu)) == pytest.approx(get_losses(on_cpu), rel=1e-4)


@pytest.mark.parametrize("workers", [None, 2])
def test_a_gpu_repeats_itself_exactly(data, on_gpu, tmp_path, workers):
    build_study(data, tmp_path / "study", JOB.model_copy(update={"workers": workers}))
    assert_same_study(tmp_path / "study", on_gpu)


def test_a_worker_with_several_threads_gives_the_same_study(data, on_gpu, tmp_path):
    with LocalCluster(n_workers=1, threads_per_worker=3, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        build_study(data, tmp_path / "study", JOB.model_copy(update={"scheduler": cluster.scheduler_address}))
    assert_same_study(tmp_path / "study", on_gpu)


@pytest.mark.parametrize("shape", [(3, 1024, 1024), (1, 2048, 720), (3, 1, 64)])
def test_the_update_equals_plain_adamw(shape):
    generator = torch.Generator("cuda").manual_seed(0)
    weight, *gradients = torch.randn(6, *shape, device="cuda", generator=generator)
    plain = weight.clone().requires_grad_()
    reference, product = (
        torch.optim.AdamW([plain], weight_decay=0.1),
        optimizer.Optimizer({"w": weight}, torch.bfloat16, optimizer.AdamOptions(0.1, 0.9, 0.999), {}),
    )
    for step, gradient in enumerate(gradients, start=1):
        reference.param_groups[0]["lr"], plain.grad = 0.01 * step, gradient.bfloat16().float()
        reference.step()
        product.rate.fill_(0.01 * step)
        product.step([gradient.bfloat16()])
    torch.testing.assert_close(weight, plain.detach())
    assert torch.equal(product.working["w"], weight.bfloat16())


def test_training_gives_its_memory_back(data):
    context, held = TrainingContext(LARGE, len(data.regions), torch.device("cuda")), []
    for _ in range(4):
        models = [TrainingData(split.training, split.validation) for split in data.get_fold(Repeat(0)).values()]
        train_stack(context, models, Repeat(0), LARGE.gold_steps)
        torch.cuda.empty_cache()
        held.append(torch.cuda.memory_reserved())
    assert held[-1] <= held[1]


def test_a_card_that_is_partly_taken_gives_the_same_study_or_a_clear_error(data, tmp_path, allow_bytes):
    data = replace(data, settings=LARGE.model_copy(update={"stack_size": 4}))
    job = JOB.model_copy(update={"controls": False})
    unconstrained = build_study(data, tmp_path / "roomy", job)
    failures = torch.cuda.memory_stats()["num_ooms"]
    for megabytes in range(520, 0, -60):  # down to the first limit that a stack exceeds
        allow_bytes(megabytes * 2**20)
        constrained = build_study(data, tmp_path / str(megabytes), job)
        assert get_losses(constrained) == pytest.approx(get_losses(unconstrained), rel=1e-3)
        if torch.cuda.memory_stats()["num_ooms"] > failures:
            break
    assert torch.cuda.memory_stats()["num_ooms"] > failures
    allow_bytes(2**24)
    with pytest.raises(TaskonomyError, match="too little free memory"):
        build_study(data, tmp_path / "none", job)

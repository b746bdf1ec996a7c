"""The whole job: prepared data in, a study out."""

import sys
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from precompute.activation.storage import DataShape, add_activation_tables, get_data_shape, require_same_data
from precompute.datasets.dataset import Dataset
from precompute.execution.checkpoints import CheckpointStore
from precompute.execution.runner import Runner
from precompute.execution.threads import open_thread_executor
from precompute.execution.work_item import read_results
from precompute.experiment.context import Experiment
from precompute.experiment.cost_estimate import Estimate, estimate_items
from precompute.experiment.departures import list_departures
from precompute.experiment.fingerprint import (
    CodeFingerprint,
    check_fingerprint,
    compute_on_worker,
    create_code_fingerprint,
    create_fingerprint,
)
from precompute.experiment.items import ExperimentItem
from precompute.experiment.plan import Plan, Pools
from precompute.experiment.results import (
    add_distances,
    compute_subset_share,
    create_region_errors_table,
    create_replication_table,
    create_states_table,
    create_subject_losses_table,
    get_versions,
)
from precompute.models import load_model_class
from precompute.models.protocol import TransferModel
from precompute.preprocessing.prepare import PreparedData
from precompute.settings import REPEATS
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.study import Manifest, Study, save_study
from taskonomy_core.study.manifest import Training
from taskonomy_core.study.store import check_study_destination, read_study
lazy from precompute.execution.cluster import open_dask_executor  # Dask takes a second to import


class Job(BaseModel):
    """The choices that may change between runs on one study. `TransferTaskonomy` documents them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    seeds: Annotated[int, Field(ge=1, le=1000)] | None = None
    controls: bool | None = None
    replicate: bool = False
    device: str = "auto"
    workers: PositiveInt | None = None
    scheduler: str | None = None
    title: str | None = None
    examples: bool = False
    show_progress: bool = False


def build_study(
    data: PreparedData,
    output_directory: str | Path,
    job: Job,
    model_class: type[TransferModel] | None = None,
    dataset: Dataset | None = None,
) -> Study:
    """Train whatever is not yet checkpointed beside `output_directory`, then write the study there.

    With `dataset`, from which `data` was prepared, the study gets its activation tables too.
    """
    checkpoints, settings = CheckpointStore(Path(output_directory)), data.settings
    experiment = Experiment(data, model_class or load_model_class(settings.model), job.device)
    code = create_code_fingerprint(experiment.model_class)
    model = experiment.create_model()
    if job.workers and job.scheduler:
        raise TaskonomyError("Give `workers` for this machine or `scheduler` for a cluster, not both.")
    check_study_destination(checkpoints.study_directory)
    with nullcontext(1) if job.scheduler else model.reserve_workers() as thread_count, checkpoints.lock():
        plan, existing = create_plan(data, checkpoints, job, code)
        if job.show_progress and not job.scheduler:  # local timings do not apply to a cluster's workers
            print(_estimate_plan(experiment, plan, checkpoints).format(), file=sys.stderr)
        checkpoints.write_fingerprint(create_fingerprint(settings.model_dump(), data.summary) | {"code": code})
        unit_costs = model.get_relative_costs()

        def get_cost(item: ExperimentItem) -> float:
            return item.get_workload().compute_cost(unit_costs)

        if job.workers or job.scheduler:
            without_folds = replace(experiment, data=replace(data))
            compute = partial(compute_on_worker, without_folds, code)
            executor = open_dask_executor(compute, checkpoints, job.workers, job.scheduler)
        else:
            executor = open_thread_executor(experiment.compute, checkpoints, thread_count)
        with (
            executor as submit,
            closing(Runner(submit, checkpoints, get_cost, plan.list_stages(), job.show_progress)) as runner,
        ):
            items, tables = _run_plan(plan, runner, data.subject_numbers)
        records = [checkpoints.read_record(item.name) for item in items]
        manifest = Manifest(
            **data.origin._replace(title=job.title or (existing or data.origin).title)._asdict(),
            training=Training(
                preset=settings.preset,
                model=settings.model,
                model_description=model.describe(),
                has_seed_noise=model.has_seed_noise,
                seeds=plan.seeds,
                controls=plan.controls,
                replicate=plan.replicate,
                settings=settings.model_dump(),
                data=data.summary,
                subset_share=compute_subset_share(data, plan.repeats),
                departures=[*list_departures(settings, data.summary), *model.list_departures()],
            ),
            versions=get_versions(model.packages),
            hardware="; ".join(dict.fromkeys(record.hardware for record in records)),
            run_seconds=round(sum(record.seconds for record in records), 1),
        )
        study = Study(manifest, create_states_table(data), tables.pop("distances"), tables)
        if dataset:
            study = add_activation_tables(study, dataset, job.show_progress)
        save_study(study, checkpoints.study_directory)
    return study


def estimate_study(data: PreparedData, output_directory: str | Path, job: Job) -> Estimate:
    """What `build_study` would take in one process on this machine. Writes nothing."""
    checkpoints = CheckpointStore(Path(output_directory))
    check_study_destination(checkpoints.study_directory)
    experiment = Experiment(data, load_model_class(data.settings.model), job.device)
    plan, _ = create_plan(data, checkpoints, job, create_code_fingerprint(experiment.model_class))
    return _estimate_plan(experiment, plan, checkpoints)


def _estimate_plan(experiment: Experiment, plan: Plan, checkpoints: CheckpointStore) -> Estimate:
    stages = plan.list_stages(read_pools(plan, checkpoints))
    return estimate_items(experiment, list(chain(*stages.values())), checkpoints)


def create_plan(
    data: PreparedData, checkpoints: CheckpointStore, job: Job, code: CodeFingerprint
) -> tuple[Plan, Manifest | None]:
    """The plan, and the manifest of any existing study. Running again never takes anything out of a study."""
    existing = check_fingerprint(checkpoints, create_fingerprint(data.settings.model_dump(), data.summary), code)
    previous = existing.training if existing else None
    if existing and not previous:
        provenance, summary = data.origin.provenance, data.summary
        shape = DataShape(provenance, summary.participant_count, summary.regions, frozenset(data.windows))
        require_same_data(checkpoints.study_directory, shape, get_data_shape(read_study(checkpoints.study_directory)))
    defaults = previous or REPEATS[data.settings.preset]
    seeds = max(job.seeds or defaults.seeds, previous.seeds if previous else 1)
    controls = (defaults.controls if job.controls is None else job.controls) or bool(previous and previous.controls)
    examples = job.examples or data.origin.provenance != "measured"
    examples = examples or (checkpoints.study_directory / "examples.parquet").exists()
    replicate = job.replicate or bool(previous and previous.replicate)
    if replicate:
        data.splitter.check_halves(list(data.windows), data.summary.split_by)
    return Plan(tuple(data.windows), data.settings, seeds, controls, examples, data.regions, replicate), existing


def read_pools(plan: Plan, checkpoints: CheckpointStore) -> Pools:
    """Empty until all single sources are done."""
    items = plan.list_gold_items() + plan.list_single_source_items()
    if not all(item.is_done(checkpoints) for item in items):
        return {}
    return plan.choose_pools(add_distances(read_results(items, checkpoints)).query("kind == 'transfer'"))


def _run_plan(
    plan: Plan, runner: Runner, subject_numbers: tuple[int, ...]
) -> tuple[list[ExperimentItem], dict[str, pd.DataFrame]]:
    stages, checkpoints = plan.list_stages(), runner.checkpoints
    for stage in ("gold models", "single sources"):
        runner.run(stage, stages[stage])
    pools = read_pools(plan, checkpoints)
    stages = plan.list_stages(pools)
    for stage in ("source sets", "halves: gold", "halves: sources"):
        runner.run(stage, stages[stage])

    items = list(chain(*stages.values()))
    halves = [half.list_gold_items() + half.list_single_source_items() for half in plan.get_halves()]
    in_halves = set(chain(*halves))
    scored_items = (item for item in items if item.count_models() and item not in in_halves)
    scores = add_distances(read_results(scored_items, checkpoints))
    tables = {name: read_results([item], checkpoints) for name, item in plan.get_table_items().items()}
    if halves:
        tables["replication"] = create_replication_table(
            [read_results(h, checkpoints) for h in halves], subject_numbers
        )
    best_sources = {target: pool[0] for target, pool in pools.items()}
    return items, tables | {
        "distances": scores[["seed", "kind", "target", "sources", "loss", "distance"]],
        "subject_losses": create_subject_losses_table(scores),
        "region_errors": create_region_errors_table(scores, best_sources, plan.regions),
    }

"""The estimator: a dataset in, a study out."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from precompute.datasets.dataset import Dataset, require_dataset
from precompute.execution.checkpoints import CheckpointStore
from precompute.execution.work_item import Runtime
from precompute.experiment.context import get_source_name
from precompute.experiment.items import SHARED_MODEL
from precompute.experiment.pipeline import Job, build_study
from precompute.models import load_model_class, load_settings
from precompute.models.protocol import TransferModel
from precompute.preprocessing.prepare import extract_windows, prepare
from precompute.preprocessing.splits import Repeat
from taskonomy_core.errors import validate_parameters


class TransferTaskonomy(BaseEstimator):
    """Measure how well models of some task states transfer to the others.

    Parameters
    ----------
    model : {"autoencoder", "linear"} or subclass of TransferModel, default "autoencoder"
        The autoencoder needs torch.
    preset : {"quick", "cpu", "paper-small", "paper"}, default "cpu"
    settings : dict or path, optional
        Values that override the preset, or a TOML file of them. docs/training.md lists the names.
    seeds : int, optional
        The number of repeats. Repeat i holds out fold i mod 5. By default 5 for "cpu" and "paper-small", else 1.
    controls : bool, optional
        Whether to train the controls. By default only for "cpu".
    replicate : bool, default False
        Also train the single sources on two disjoint halves of the subjects.
    output_directory : path, optional
        Where the study is saved, with checkpoints beside it from which `fit` resumes. By default nothing is kept.
    title : str, optional
        The study's name in the dashboard and on figures.
    examples : bool, default False
        Keep one measured window of each state in the study, for `plot_masked_examples`.
    device : str, default "auto"
        Any torch device.
    workers : int, optional
        Run on this many local Dask processes, not on threads.
    scheduler : str, optional
        The address of a Dask scheduler whose workers can see `output_directory`.
    show_progress : bool, default False
        Print the expected time and memory, then a progress bar.

    Attributes
    ----------
    study_ : Study
    settings_ : Settings
        With the chosen `window_frames`.
    exclusions_ : list of str
        Everything that was left out of the dataset, with counts and examples.
    """

    def __init__(
        self,
        model: str | type[TransferModel] = "autoencoder",
        *,
        preset: str = "cpu",
        settings: Mapping[str, Any] | str | Path | None = None,
        seeds: int | None = None,
        controls: bool | None = None,
        replicate: bool = False,
        output_directory: str | Path | None = None,
        title: str | None = None,
        examples: bool = False,
        device: str = "auto",
        workers: int | None = None,
        scheduler: str | None = None,
        show_progress: bool = False,
    ) -> None:
        self.model = model
        self.preset = preset
        self.settings = settings
        self.seeds = seeds
        self.controls = controls
        self.replicate = replicate
        self.output_directory = output_directory
        self.title = title
        self.examples = examples
        self.device = device
        self.workers = workers
        self.scheduler = scheduler
        self.show_progress = show_progress

    def fit(self, dataset: Dataset, y: None = None) -> Self:
        """Train every model of the study.

        Parameters
        ----------
        dataset : Dataset
            From `Dataset.from_arrays` or `open_dataset`. It is not changed.
        y : None
            Ignored, as in scikit-learn's unsupervised estimators.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            For a bad parameter, or data that support no study.
        """
        require_dataset(dataset)
        model_class = self.model if isinstance(self.model, type) else load_model_class(self.model)
        name = self.model if isinstance(self.model, str) else self.model.__name__
        if isinstance(self.settings, str | Path):
            settings = load_settings(self.preset, self.settings, model_class, model=name)
        else:
            settings = load_settings(self.preset, None, model_class, **{**(self.settings or {}), "model": name})
        job = validate_parameters(Job, {name: getattr(self, name) for name in Job.model_fields})
        data = prepare(dataset, settings, self.show_progress)
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = Path(self.output_directory or Path(temporary_directory, "study")).expanduser()
            self.study_ = build_study(data, directory, job, model_class, dataset)
            checkpoints = CheckpointStore(directory)
            self._sources = {
                state: checkpoints.read_arrays(get_source_name(state, Repeat(0)))
                for state in (*data.windows, SHARED_MODEL)
            }
            if not self.output_directory:
                self._sources = {state: dict(parameters) for state, parameters in self._sources.items()}
        self.settings_, self.exclusions_ = data.settings, data.exclusions.format_messages()
        self._model_class, self._regions, self._summary = model_class, data.regions, data.summary
        return self

    def transform(self, dataset: Dataset, source: str | None = None) -> pd.DataFrame:
        """Encode the windows of `dataset` with a model of the first repeat.

        They are preprocessed like the training data, except that block means are not rescaled by state: the features
        do not depend on which block has which label.

        Parameters
        ----------
        dataset : Dataset
            Any subjects and states, with the regions and TR of the training data.
        source : str, optional
            The name or label of the state whose gold encoder is used. By default, the model trained on all states.

        Returns
        -------
        pandas.DataFrame
            A row per window, indexed by subject and state, and a column per feature. ``attrs["exclusions"]`` lists
            what was left out.
        """
        check_is_fitted(self, "study_")
        require_dataset(dataset)
        parameters = self._sources[SHARED_MODEL if source is None else self.study_.find_state(source, "source")]
        windows, subjects, exclusions = extract_windows(dataset, self.settings_, self._regions, self._summary)
        model = self._model_class(self.settings_, len(self._regions), self.device, Runtime())
        with model.reserve_workers(), model.activate():
            features = [model.encode(parameters, np.nan_to_num(found.to_array())) for found in windows.values()]
        keys = [(subjects[index], state) for state, found in windows.items() for index in found.subjects]
        table = pd.DataFrame(np.concatenate(features), pd.MultiIndex.from_tuples(keys, names=["subject", "state"]))
        table.attrs["exclusions"] = exclusions.format_messages()
        return table

"""The estimator of individual maps: estimates in, a study and new subjects' maps out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from precompute.activation.estimates import ActivationEstimates
from precompute.activation.fitting import fit_activation_study
from precompute.activation.prediction import Predictor
from precompute.activation.subject_figure import draw_subject
from taskonomy_core import Study, load_study
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.planning.battery import load_battery

type Contrasts = Sequence[str] | Mapping[str, str]


class ActivationModel:
    """Learn how participants' activation maps covary between states, and predict new participants' maps.

    Parameters
    ----------
    title : str, optional
        The study's name in the dashboard and on figures.
    show_progress : bool, default False

    Attributes
    ----------
    study_ : Study
        With the activation tables, for `plan_protocol` and `save_study`. It holds no subject's map.
    """

    study_: Study

    def __init__(self, title: str | None = None, *, show_progress: bool = False) -> None:
        self.title = title
        self.show_progress = show_progress

    @classmethod
    def from_study(cls, study: Study | str | Path) -> Self:
        """Take the fitted model from a study's activation tables.

        Parameters
        ----------
        study : Study or path
            A study, its directory or the name of a shipped one.

        Returns
        -------
        ActivationModel
        """
        model = cls()
        model.study_ = study if isinstance(study, Study) else load_study(study)
        load_battery(model.study_)
        return model

    def fit(self, estimates: ActivationEstimates) -> Self:
        """Fit the model to all subjects, and to the training subjects of five cross-validation folds.

        Parameters
        ----------
        estimates : ActivationEstimates
            At least five subjects, with two runs of a task or one that can be split.

        Returns
        -------
        self
        """
        self.study_ = fit_activation_study(estimates, self.title, self.show_progress)
        return self

    def predict(self, estimates: ActivationEstimates, contrasts: Contrasts = ()) -> pd.DataFrame:
        """Estimate every state's map for new subjects, scanned or not.

        With 20 subjects or more, the group means and scales are recalibrated on them; else the study's are assumed.

        Parameters
        ----------
        estimates : ActivationEstimates
            Any subset of the study's tasks and runs. Regions and states are matched by name.
        contrasts : sequence of str, or dict of str to str, optional
            Further maps, as for `plan_protocol`.

        Returns
        -------
        pandas.DataFrame
            Indexed by subject and state, with a column for each region of the study, in the unit of `estimates`.
            A region that a subject lacks in every map is NaN.
        """
        predictor = self._create_predictor(estimates, contrasts)
        values = np.concatenate([predictor.predict(subject).predicted for subject in predictor.subjects])
        index = pd.MultiIndex.from_product([predictor.subjects, predictor.names], names=["subject", "state"])
        return pd.DataFrame(values, index, predictor.regions, copy=False)

    def summarize_prediction(self, estimates: ActivationEstimates, contrasts: Contrasts = ()) -> pd.DataFrame:
        """Say which of the predicted maps were measured and which inferred, and how good each should be.

        Parameters
        ----------
        estimates, contrasts
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
            With the index of `predict`: source ("measured", "partly measured" or "inferred"); expected_recovery with
            its 95% interval low and high, which are NaN where it cannot be measured; and recalibrated.
        """
        predictor = self._create_predictor(estimates, contrasts)
        summary = pd.concat(predictor.predict(subject).summary for subject in predictor.subjects)
        return summary.set_index(["subject", "state"]).assign(recalibrated=predictor.calibration.is_recalibrated)

    def plot_subject(self, estimates: ActivationEstimates, subject: str, contrasts: Contrasts = ()) -> Figure:
        """Draw one subject's measured and predicted maps on the cortex. The regions must be Glasser's.

        Parameters
        ----------
        estimates : ActivationEstimates
        subject : str
        contrasts : sequence of str, or dict of str to str, optional
            The maps to draw, up to 8. By default the first state of each task.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return draw_subject(self._create_predictor(estimates, contrasts), str(subject))

    def _create_predictor(self, estimates: ActivationEstimates, contrasts: Contrasts) -> Predictor:
        if not hasattr(self, "study_"):
            raise TaskonomyError("This ActivationModel is not fitted. Call fit, or use ActivationModel.from_study.")
        return Predictor(self.study_, estimates, contrasts)

"""The baselines of one target, scored on its gold model's held-out samples."""

import numpy as np

from precompute.experiment.context import HeldOut, Score
from precompute.masking.loss import Prediction
from precompute.models.gaussian import Moments
from precompute.models.linear import find_shrinkage
from precompute.preprocessing.prepare import PreparedData
from precompute.preprocessing.splits import Repeat
from precompute.preprocessing.window_set import concatenate_windows


def score_baselines(data: PreparedData, target: str, repeat: Repeat) -> dict[str, Score]:
    """By kind: predicting zero, and the linear model fitted to the target's training side and to its 1%.

    The shrinkage is chosen on the validation subjects. `linear` is then fitted again with them included.
    """
    split, held_out = data.get_fold(repeat)[target], HeldOut(data, target, repeat)
    samples, scores = held_out.samples, {}
    scores["zero"] = held_out.score([Prediction(np.zeros_like(samples.signal)[None])])[0]
    for kind, training in (("linear", split.training), ("linear_fraction", split.subset)):
        moments, is_fraction = Moments.estimate(training), kind == "linear_fraction"
        shrinkage = find_shrinkage(moments, split.validation, data.settings, repeat, is_fraction)
        if not is_fraction:
            moments = Moments.estimate(concatenate_windows([training, split.validation]))
        prediction = moments.shrink(shrinkage).predict(samples.signal, samples.masks)
        scores[kind] = held_out.score([Prediction(prediction[None])])[0]
    return scores

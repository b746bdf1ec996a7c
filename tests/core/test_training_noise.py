from dataclasses import replace

import numpy as np
import pytest

from taskonomy_core.noise.estimates import Estimates, Noise
from taskonomy_core.noise.training_noise import add_interaction_noise


@pytest.mark.parametrize(
    ("has_seed_noise", "subject_variance", "expected"),
    [(True, 1, 4 + 5 * (4 - 1)), (False, 1, 4 + 5 * (4 - 1) * 16 / 5), (True, 9, 4)],
)
def test_interaction_noise_adds_the_variance_between_repeats_that_subjects_do_not_explain(
    working_memory, has_seed_noise, subject_variance, expected
):
    """Five repeats whose mean has a variance of 4. Without seed noise, the jackknife's factor is (5 - 1)**2 / 5."""
    training = working_memory.manifest.training.model_copy(update={"has_seed_noise": has_seed_noise})
    study = replace(working_memory, manifest=working_memory.manifest.model_copy(update={"training": training}))
    seed = Noise("seed", np.array([[1.0], [-1], [1], [-1], [0]]), 4)
    subject = Noise("subject", np.sqrt([[subject_variance]]), 99)
    result = add_interaction_noise(study, Estimates(np.zeros(1), (seed, subject)))
    assert result.get_noise("seed").total_variance == pytest.approx(expected)
    assert result.get_noise("subject").total_variance == pytest.approx(subject_variance)

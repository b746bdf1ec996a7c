import numpy as np

from benchmarks.design_null import create_design_null
from precompute.datasets.dataset import Dataset, Event, Origin, Run, Series
from precompute.datasets.exclusions import ExclusionLog


def test_a_design_null_keeps_events_length_and_drift_but_no_response():
    def create_run(subject, frame_count):
        signal = np.random.default_rng([subject, frame_count]).standard_normal((frame_count, 2))
        signal[:, 0] += 0.05 * np.arange(frame_count)
        signal[frame_count // 2 - 10 : frame_count // 2 + 10, 1] += 3
        return Run(str(subject), "T", "run", 1.0, [Event(frame_count // 2 - 10, 20, "a")], lambda: Series(signal))

    runs = [create_run(subject, frame_count) for subject in range(200) for frame_count in (100, 300)]
    null = create_design_null(Dataset("test", Origin("", "measured", "", ""), [], runs, ExclusionLog()), seed=0)
    assert [run.events for run in null.runs] == [run.events for run in runs]
    assert null.origin.provenance == "surrogate"
    mean = np.mean([run.read_series().signal for run in null.runs[::2]], axis=0)
    assert mean.shape == (100, 2)
    assert abs(np.polyfit(np.arange(100), mean[:, 0], 1)[0] - 0.05) < 0.005
    assert abs(mean[40:60, 1].mean() - mean[:, 1].mean()) < 0.2

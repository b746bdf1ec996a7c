"""Generated activation estimates with known covariances, and their true recovery."""

from dataclasses import replace

import numpy as np
import pandas as pd

from precompute import ActivationEstimates, ActivationModel
from taskonomy_core import plan_protocol


class Battery:
    """Tasks T0, T1, ... with states T0a, T0b, ... `shared_noise` is the share of noise that all tasks' runs share."""

    def __init__(self, task_count=4, states_per_task=2, region_count=60, seed=0, shared_noise=0.05):
        rng = np.random.default_rng(seed)
        self.tasks = np.repeat([f"T{index}" for index in range(task_count)], states_per_task).tolist()
        self.states = [task + "abcd"[index % states_per_task] for index, task in enumerate(self.tasks)]
        count, same_task = len(self.states), np.equal.outer(self.tasks, self.tasks)
        factors = rng.standard_normal((count, max(task_count // 2, 2)))
        factors /= np.linalg.norm(factors, axis=1, keepdims=True)
        self.stable = 0.3 * factors @ factors.T + 0.15 * same_task + 0.1 * np.eye(count)
        deviations = rng.uniform(0.7, 1.3, task_count).repeat(states_per_task)
        correlation = shared_noise + (0.7 - shared_noise) * np.eye(count) + 0.3 * same_task
        self.noise = correlation * np.outer(deviations, deviations)
        self.means = 2 * rng.standard_normal((count, region_count))
        self.order_effects = 0.5 * rng.standard_normal((8, count, region_count))
        self.run_minutes = dict(zip(dict.fromkeys(self.tasks), rng.uniform(2, 5, task_count).round(2), strict=True))

    def draw(self, subject_count, seed=0, run_count=2):
        """Estimates (subjects, runs, states, regions), and the stable deviations (subjects, states, regions)."""
        rng, shape = np.random.default_rng([seed, 1]), self.means.shape
        stable = np.linalg.cholesky(self.stable) @ rng.standard_normal((subject_count, *shape))
        noise = np.linalg.cholesky(self.noise) @ rng.standard_normal((subject_count, run_count, *shape))
        return self.means + self.order_effects[:run_count] + stable[:, None] + noise, stable

    def create_labels(self, subject_count, run_count=2):
        pairs = list(zip(self.tasks, self.states, strict=True))
        rows = [
            (f"s{s:03d}", run + 1, *pair) for s in range(subject_count) for run in range(run_count) for pair in pairs
        ]
        return pd.DataFrame(rows, columns=["subject", "run", "task", "state"])

    def wrap(self, values, query=None, **options):
        labels = self.create_labels(*values.shape[:2])
        kept = labels.eval(query).to_numpy() if query else np.ones(len(labels), bool)
        options.setdefault("run_minutes", self.run_minutes)
        return ActivationEstimates.from_arrays(values.reshape(len(labels), -1)[kept], labels[kept], **options)

    def fit(self, subject_count, seed=0):
        return ActivationModel().fit(self.wrap(self.draw(subject_count, seed)[0]))

    def compute_true_recovery(self, runs, coefficients=None):
        return compute_recovery(self.stable, self.noise, [runs.get(task, 0) for task in self.tasks], coefficients)


def compute_recovery(stable, noise, run_counts, coefficients=None):
    """By conditioning the joint Gaussian of the stable values and every single run's estimates."""
    coefficients = np.eye(len(stable)) if coefficients is None else np.atleast_2d(coefficients)
    positions, features = np.nonzero(np.arange(max(run_counts))[:, None] < run_counts)
    pairs = np.ix_(features, features)
    observed = stable[pairs] + noise[pairs] * np.equal.outer(positions, positions)
    cross = coefficients @ stable[: coefficients.shape[1], features]
    variances = np.diag(coefficients @ stable[: coefficients.shape[1], : coefficients.shape[1]] @ coefficients.T)
    return (cross * np.linalg.solve(observed, cross.T).T).sum(axis=1) / variances


def load_mdtb(path):
    """Each condition less rest."""
    archive = np.load(path)
    is_task = archive["conditions"] != "rest"
    values = archive["estimates"].astype(np.float32)
    values = values[:, :, is_task] - values[:, :, ~is_task]
    pairs = list(zip(archive["tasks"][is_task], archive["conditions"][is_task], strict=True))
    rows = [(subject, half, *pair) for subject in archive["subjects"] for half in (1, 2) for pair in pairs]
    labels = pd.DataFrame(rows, columns=["subject", "run", "task", "state"])
    return ActivationEstimates.from_arrays(values.reshape(len(labels), -1), labels, run_minutes=4.67)


def split_subjects(estimates, seed=0):
    """Two disjoint halves."""
    subjects = np.random.default_rng(seed).permutation(sorted(set(estimates.labels["subject"])))
    halves = np.array_split(subjects, 2)
    return [replace(estimates, labels=estimates.labels[estimates.labels["subject"].isin(half)]) for half in halves]


def check_prediction(training, new, tasks=None):
    """Fit to `training`, and score predictions from one run of `new` on its other run, both ways round.

    With x the first run's estimate and y the second's, the stable variance is cov(x, y), and a prediction p explains
    2 cov(p, y) - var(p) of it.
    """
    model = ActivationModel().fit(training)
    study, labels = model.study_, new.labels
    tasks = tasks or list(study.task_labels)
    scale = study.get_table("activation_regions")["scale"].to_numpy()

    def convert_to_deviations(frame):
        values = frame.unstack("state").swaplevel(axis=1)
        values = np.stack([values[state].to_numpy() for state in study.state_names], axis=1)
        values = values - values.mean(axis=0)
        return (values - values.mean(axis=2, keepdims=True)) / scale

    measured, predicted = [], []
    for _, rows in labels.groupby("run"):
        index = pd.MultiIndex.from_frame(rows[["subject", "state"]])
        measured.append(convert_to_deviations(pd.DataFrame(new.read_rows(rows.index.to_numpy()), index)))
        maps = model.predict(replace(new, labels=rows[rows["task"].isin(tasks)]))
        predicted.append(convert_to_deviations(maps.set_axis(range(maps.shape[1]), axis=1)))
    plan = plan_protocol(study, runs=dict.fromkeys(tasks, 1))
    measurable = [target.recovery is not None for target in plan.targets]
    measured, predicted = np.array(measured)[:, :, measurable], np.array(predicted)[:, :, measurable]
    stable, explained, total = (
        products.mean(axis=(0, 1, 3))
        for products in (measured * measured[::-1], 2 * predicted * measured[::-1] - predicted**2, measured**2)
    )
    shares = {"achieved": (explained / stable).mean(), "plain": (stable / total).mean()}
    return {"planned": plan.recovery, "low": plan.low, "high": plan.high} | {k: float(v) for k, v in shares.items()}

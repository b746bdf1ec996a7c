"""The closed-form linear model as a `TransferModel`. Needs no torch."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
from cachetools import LRUCache, cached
from pydantic import PositiveInt

from precompute.masking.loss import Prediction
from precompute.masking.samples import Samples, draw_validation_samples
from precompute.models.gaussian import (
    MAX_FACTORS,
    Factorization,
    KroneckerGaussian,
    Moments,
    choose_shrinkage,
    group_by_mask,
)
from precompute.models.protocol import Parameters, SourceSet, TargetSubset, TrainingData, TransferModel
from precompute.preprocessing.splits import Repeat
from precompute.preprocessing.window_set import WindowSet
from precompute.settings import RegionMaskCount, Settings

VALIDATION_REGION_MASKS = 3  # one for each kind of mask
INITIAL_SHRINKAGE = 1.0
INITIAL_FRACTION_SHRINKAGE = 8.0
LATENT_COMPONENTS = 32
CACHE_BYTES = 2**29


class LinearSettings(Settings):
    """Each source is factorized once for each region mask, so there are fewer of them."""

    held_out_samples: PositiveInt = 96
    held_out_region_masks: RegionMaskCount = 12


class LinearModel(TransferModel):
    settings_class = LinearSettings

    def fit(self, data: Sequence[TrainingData], repeat: Repeat, is_fraction: bool = False) -> Iterator[Parameters]:
        for training, validation in data:
            moments = Moments.estimate(training)
            gaussian = moments.shrink(find_shrinkage(moments, validation, self.settings, repeat, is_fraction))
            identity = np.frombuffer(_compute_digest(*gaussian), np.uint8)
            yield gaussian._asdict() | {"identity": identity, "window_count": np.array(len(training))}
            self.runtime.report_progress(self.get_relative_costs().fits)

    def predict(self, parameters: Parameters, samples: Samples) -> Iterator[Prediction]:
        yield Prediction(_load_gaussian(parameters).predict(samples.signal, samples.masks)[None])

    def transfer(
        self,
        sources: Mapping[str, Parameters],
        source_sets: Sequence[SourceSet],
        subset: TargetSubset,
        samples: Samples,
    ) -> Iterator[Prediction]:
        """A source's mean is pooled with that of `subset`, and a set averages its members' predictions."""
        subset_mean, members = np.nan_to_num(subset.windows.to_array()).mean(axis=(0, 1)), []
        for parameters in sources.values():
            share = len(subset.windows) / (len(subset.windows) + int(parameters["window_count"]))
            mean = (1 - share) * parameters["mean"] + share * subset_mean
            members.append((parameters["identity"].tobytes(), cache(partial(_load_gaussian, parameters)), mean))
        weights = np.array(
            [[names.count(source) / len(names) for source in sources] for names in source_sets], np.float32
        )
        is_identity = np.array_equal(weights, np.eye(len(sources)))
        for indices in group_by_mask(samples.masks):
            signal, hidden_regions = samples.signal[indices], samples.masks.regions[indices[0]]
            values = np.empty((len(members), *signal.shape), np.float32)
            for row, (identity, load, mean) in enumerate(members):
                values[row] = _factorize(identity, load, hidden_regions).predict(
                    signal, samples.masks.frames[indices], mean
                )
            yield Prediction(values if is_identity else np.tensordot(weights, values, 1), indices)

    def encode(self, parameters: Parameters, signal: np.ndarray) -> np.ndarray:
        """A window's mean over time, on the leading principal components of the training frames."""
        components = np.linalg.qr(parameters["loadings"][:, :LATENT_COMPONENTS]).Q
        return (signal.mean(axis=1) - parameters["mean"]) @ components

    def compute_gradients(self, parameters: Parameters, samples: Samples) -> np.ndarray:
        gaussian, total = _load_gaussian(parameters), np.zeros((self.region_count, self.region_count), np.float32)
        for hidden in samples.masks.regions:
            total[hidden] += gaussian.loadings[hidden] @ gaussian.factorize(hidden).compute_factor_gradients().T
        return total

    def describe(self) -> str:
        return (
            "For each state, a window less the state's mean was modelled as Gaussian, with the covariance A ⊗ B1 + I ⊗ "
            "B2 of a slow signal and white noise. B1 and B2 were low-rank plus diagonal, on the leading "
            f"{min(MAX_FACTORS, self.region_count)} principal components, whose variances were shrunk by an amount "
            f"chosen on validation data. {self.settings.mask_ratio:.0%} of the entries were masked, and predicted by "
            "their conditional mean. For transfer, a source kept its covariance and pooled its mean with the "
            "target's; a set averaged its members' predictions."
        )

    def estimate_bytes(self) -> tuple[int, int]:
        factor_count = min(MAX_FACTORS, self.region_count)
        return 4 * (self.region_count * (factor_count + 2) + 2 * factor_count**2 + self.settings.frame_count**2), 0

    @contextmanager
    def reserve_workers(self) -> Iterator[int]:
        try:
            with super().reserve_workers() as worker_count:
                yield worker_count
        finally:
            _factorize.cache_clear()


def find_shrinkage(
    moments: Moments, validation: WindowSet, settings: Settings, repeat: Repeat, is_fraction: bool
) -> float:
    """The shrinkage of `moments` with the lowest loss on the `validation` windows."""
    samples = draw_validation_samples(validation, settings, repeat, VALIDATION_REGION_MASKS)
    return _choose_shrinkage(moments, samples, INITIAL_FRACTION_SHRINKAGE if is_fraction else INITIAL_SHRINKAGE)


def _compute_digest(*arrays: np.ndarray | float) -> bytes:
    return hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).digest()


def _get_shrinkage_key(moments: Moments, samples: Samples, start: float) -> bytes:
    return _compute_digest(*moments, samples.signal, samples.usable_regions, *samples.masks, start)


# In a linear study, the baselines and the capacity control repeat the searches of the gold and fraction models.
_choose_shrinkage = cached(LRUCache(4096), key=_get_shrinkage_key, lock=threading.Lock())(choose_shrinkage)


def _load_gaussian(parameters: Parameters) -> KroneckerGaussian:
    return KroneckerGaussian(*(parameters[name] for name in KroneckerGaussian._fields))


@cached(
    LRUCache(CACHE_BYTES, getsizeof=Factorization.count_bytes),
    key=lambda identity, load, hidden_regions: (identity, hidden_regions.tobytes()),
    lock=threading.Lock(),
)
def _factorize(identity: bytes, load: Callable[[], KroneckerGaussian], hidden_regions: np.ndarray) -> Factorization:
    """The targets of a repeat share their region masks, so each source is factorized once for all of them."""
    return load().factorize(hidden_regions)

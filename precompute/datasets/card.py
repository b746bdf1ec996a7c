"""taskonomy.json: how a generated dataset says that it is not measured, and what its states are."""

from pathlib import Path

from pydantic import BaseModel, PositiveFloat, ValidationError

from precompute.datasets.dataset import Origin, State
from taskonomy_core.errors import TaskonomyError, format_validation_error

CARD_FILE = "taskonomy.json"


class DatasetCard(BaseModel):
    origin: Origin
    tr_seconds: PositiveFloat
    states: list[State]


def read_card(root: Path) -> DatasetCard | None:
    file = root / CARD_FILE
    if not file.exists():
        return None
    try:
        return DatasetCard.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise TaskonomyError(
            f"{file} is damaged ({format_validation_error(error)}). Simulate the dataset again."
        ) from error

"""The parameters of a plan."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self, TypedDict

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.planning.battery import Battery
from taskonomy_core.planning.contrasts import parse_contrasts
from taskonomy_core.text import normalize_name

MAX_RUNS = 20
MAX_CONTRASTS = 500


def _convert_to_texts(value: Any) -> Any:
    """One string is one name, and a dict gives expressions by name."""
    if isinstance(value, Mapping):
        return tuple(f"{name}={expression}" for name, expression in value.items())
    return (value,) if isinstance(value, str) else value


Texts = Annotated[tuple[str, ...], BeforeValidator(_convert_to_texts), Field(max_length=MAX_CONTRASTS)]
Minutes = Annotated[float, Field(ge=0, le=1e6)]
RunMinutes = Annotated[float, Field(ge=0.01, le=1e4)]
RunCount = Annotated[int, Field(ge=0, le=MAX_RUNS)]
MaxRuns = Annotated[int, Field(ge=1, le=MAX_RUNS)]
Weight = Annotated[float, Field(ge=0, le=1e9)]


class PlanRequest(BaseModel):
    """`plan_protocol` documents the fields."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    minutes: Minutes | None = None
    runs: dict[str, RunCount] | None = None
    contrasts: Texts = ()
    weights: dict[str, Weight] = {}
    max_runs: MaxRuns | None = None
    require: Texts = ()
    exclude: Texts = ()
    run_minutes: dict[str, RunMinutes] = {}

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def resolve_names(self, battery: Battery) -> Self:
        """Replace labels by the names of tasks and maps. Refuse any that the study lacks."""

        def resolve_keys[Amount](amounts: dict[str, Amount], parameter: str) -> dict[str, Amount]:
            resolved = {battery.find_task(name, parameter): amount for name, amount in amounts.items()}
            if len(resolved) < len(amounts):
                raise TaskonomyError(f"`{parameter}` names a task twice: {format_truncated_list(amounts, 30)}.")
            return resolved

        require, exclude = (
            tuple(dict.fromkeys(battery.find_task(name, parameter) for name in names))
            for parameter, names in (("require", self.require), ("exclude", self.exclude))
        )
        if conflicts := [battery.task_labels[task] for task in require if task in exclude]:
            raise TaskonomyError(
                f"{format_truncated_list(conflicts)} cannot be both required and excluded. Choose one."
            )
        return self.replace(
            runs=self.runs and resolve_keys(self.runs, "runs"),
            weights=self._resolve_weights(battery),
            require=require,
            exclude=exclude,
            run_minutes=resolve_keys(self.run_minutes, "run_minutes"),
        )

    def _resolve_weights(self, battery: Battery) -> dict[str, float]:
        """A task's weight goes to those of its states that have none of their own."""
        contrasts = parse_contrasts(battery.summary, self.contrasts)
        state_tasks = {state.name: state.task for state in battery.summary.states}
        own: dict[str, float] = {}
        inherited: dict[str, float] = {}
        for name, weight in self.weights.items():
            key = normalize_name(name)
            named = [c.name for c in contrasts if name == c.name] or [
                c.name for c in contrasts if key in map(normalize_name, (c.name, c.label))
            ]
            tasks = [task for task, label in battery.task_labels.items() if key in map(normalize_name, (task, label))]
            members = [contrast.name for contrast in contrasts if state_tasks.get(contrast.name) in tasks]
            if not named and not members:
                raise TaskonomyError(
                    f"`weights`: {name[:80]!r} is not among the maps that are planned for: "
                    f"{format_truncated_list((contrast.name for contrast in contrasts), 30)}."
                )
            (own if named else inherited).update(dict.fromkeys(named or members, weight))
        weights = inherited | own
        if not any(weights.get(contrast.name, 1) for contrast in contrasts):
            raise TaskonomyError("`weights` are all 0. Give at least one map a positive weight.")
        return weights


class PlanOptions(TypedDict, total=False):
    """The keywords of `plan_protocol`, for functions that pass them on."""

    runs: Mapping[str, int] | None
    contrasts: Sequence[str] | Mapping[str, str]
    weights: Mapping[str, float]
    max_runs: int | None
    require: Sequence[str]
    exclude: Sequence[str]
    run_minutes: Mapping[str, float]

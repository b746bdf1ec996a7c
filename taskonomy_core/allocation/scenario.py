"""The parameters of the allocation program."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Annotated, Any, Literal, Self, TypedDict, Unpack

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from taskonomy_core.errors import TaskonomyError, UnavailableError, format_truncated_list, validate_parameters
from taskonomy_core.study import Study

MAX_AMOUNT = 1e9
MAX_ALTERNATIVES = 50

Amount = Annotated[float, Field(ge=0, le=MAX_AMOUNT)]
Choose = Literal["tasks", "states"]


class ScenarioOptions(TypedDict, total=False):
    """The keywords of `allocate` other than `minutes`, for functions that pass them on."""

    choose: Choose | None
    task_minutes: Mapping[str, float]
    exact: bool
    require: Sequence[str]
    exclude: Sequence[str]
    source_only: Sequence[str]
    weights: Mapping[str, float]
    costs: Mapping[str, float]
    alternatives: int
    time_limit_seconds: float


class AllocationOptions(ScenarioOptions, total=False):
    """Every keyword of `allocate`."""

    minutes: float | None


class Constraints(BaseModel):
    """What the user chooses beside the budget. `allocate` documents the fields."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    max_sources: PositiveInt = 1
    exact: bool = False
    require: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    source_only: tuple[str, ...] = ()
    weights: dict[str, Amount] = {}
    costs: dict[str, Amount] = {}
    choose: Choose | None = None
    task_minutes: dict[str, Amount] = {}


class Scenario(Constraints):
    budget: Amount
    in_minutes: bool = False
    """Whether `budget` is minutes of training data per subject. Only then do `choose` and `task_minutes` apply."""
    alternatives: Annotated[int, Field(ge=0, le=MAX_ALTERNATIVES)] = 0
    time_limit_seconds: PositiveFloat = 30.0

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def replace(self, **changes: Any) -> Self:
        return validate_parameters(type(self), self.model_dump() | changes)

    @property
    def minimizes_excess(self) -> bool:
        """With minutes, weights or costs, a target is charged only its distance beyond its best model's."""
        return self.in_minutes or any(amount != 1 for amount in (*self.weights.values(), *self.costs.values()))

    def chooses_tasks(self, study: Study) -> bool:
        """By default with minutes, unless the study has only one task."""
        return self.in_minutes and (self.choose == "tasks" if self.choose else len(study.task_labels) > 1)

    def get_item_labels(self, study: Study) -> dict[str, str]:
        """By state, the label of what is chosen for it: its task or itself."""
        if self.chooses_tasks(study):
            return {state: study.task_labels[task] for state, task in study.tasks.items()}
        return study.labels

    def expand_to_items(self, study: Study, states: Collection[str]) -> list[str]:
        """`states` and, where whole tasks are chosen, the other states of their tasks."""
        tasks = {study.tasks[state] for state in states} if self.chooses_tasks(study) else set()
        return [state for state, task in study.tasks.items() if state in states or task in tasks]

    @property
    def is_weighted(self) -> bool:
        return any(weight != 1 for weight in self.weights.values())

    def resolve_names(self, study: Study) -> Self:
        """Replace labels, and tasks in the lists of states, by the names of states. Refuse any that the study lacks."""

        def find_states(name_or_label: str, parameter: str) -> list[str]:
            try:
                return [study.find_state(name_or_label, parameter)]
            except TaskonomyError as error:
                with suppress(TaskonomyError):
                    task = study.find_task(name_or_label, parameter)
                    return [state for state, state_task in study.tasks.items() if state_task == task]
                raise error

        resolved: dict[str, Any] = {
            parameter: tuple(sorted({s for name in getattr(self, parameter) for s in find_states(name, parameter)}))
            for parameter in ("require", "exclude", "source_only")
        }
        resolved["weights"] = {s: weight for name, weight in self.weights.items() for s in find_states(name, "weights")}
        resolved["costs"] = {study.find_state(name, "costs"): cost for name, cost in self.costs.items()}
        resolved["task_minutes"] = {
            study.find_task(t, "task_minutes"): minutes for t, minutes in self.task_minutes.items()
        }
        keys = self.get_item_labels(study)
        if conflicts := sorted(
            {keys[state] for state in resolved["require"]} & {keys[state] for state in resolved["exclude"]}
        ):
            raise TaskonomyError(
                f"{format_truncated_list(conflicts)} cannot be both required and excluded. Choose one."
            )
        return self.model_copy(update=resolved)

    def get_costs(self, study: Study) -> dict[str, float]:
        """By state, for resolved names. In minutes, a task's states share its scan time equally."""
        if not self.in_minutes:
            return dict.fromkeys(study.state_names, 1.0) | self.costs
        minutes, counts = get_task_minutes(study) | self.task_minutes, Counter(study.tasks.values())
        if unknown := {task for state, task in study.tasks.items() if task not in minutes and state not in self.costs}:
            names = format_truncated_list(label for task, label in study.task_labels.items() if task in unknown)
            raise UnavailableError(f"This study does not record the scan time of {names}. Give it in `task_minutes`.")
        return {state: minutes.get(task, 0) / counts[task] for state, task in study.tasks.items()} | self.costs


def get_task_minutes(study: Study) -> dict[str, float]:
    """Empty for imported tables and for studies of format versions 1 and 2."""
    return dict(study.manifest.training.data.task_minutes) if study.manifest.training else {}


def get_default_set_size(study: Study) -> int:
    return min(2, study.largest_set)


def create_scenario(
    study: Study,
    budget: float | None = None,
    max_sources: int | None = None,
    minutes: float | None = None,
    **options: Unpack[ScenarioOptions],
) -> Scenario:
    """From the parameters of `allocate`, with names resolved."""
    if (budget is None) == (minutes is None):
        raise TaskonomyError("Give exactly one of `budget`, a number of states, and `minutes` of scan time.")
    if minutes is None and (unused := [name for name in ("choose", "task_minutes") if options.get(name)]):
        raise TaskonomyError(f"`{unused[0]}` applies only with `minutes`.")
    if minutes is not None and not (isinstance(minutes, Real) and 0 <= float(minutes) <= MAX_AMOUNT):
        raise TaskonomyError(f"`minutes` must be a number from 0 to {MAX_AMOUNT:g}; found {minutes!r}.")
    if max_sources is None:
        max_sources = 1 if minutes is None else get_default_set_size(study)
    limit = {"budget": budget if minutes is None else minutes, "in_minutes": minutes is not None}
    return validate_parameters(Scenario, {**options, **limit, "max_sources": max_sources}).resolve_names(study)

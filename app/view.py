"""Every choice of one browser tab, and how it is written in a link. The field names are the URL parameters."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, Self

from taskonomy_core.errors import TaskonomyError
from taskonomy_core.reporting.options import BundleOptions
from taskonomy_core.study import Study
from taskonomy_core.text import parse_amounts

AllocationPanel = Literal["assignments", "next-best", "stability", "budgets", "grid", "frequency"]
ProtocolPanel = Literal["maps", "chart", "ties", "policies", "tasks"]
RepresentationPanel = Literal["t-sne", "examples", "regions", "connections"]

_AMOUNTS = ("weights", "costs", "task_minutes", "runs", "map_weights", "run_minutes")
_LISTS: tuple[str, ...] = ("highlight", "require", "exclude", "source_only", "figures", "formats")
_LISTS += ("contrasts", "require_tasks", "exclude_tasks")


class View(BundleOptions):
    source: str | None = None
    sets: Literal["profiles", "target"] = "profiles"
    representation: RepresentationPanel = "t-sne"
    panel: AllocationPanel = "assignments"
    protocol_panel: ProtocolPanel = "maps"
    compare_with: str | None = None

    def replace(self, study: Study, **changes: Any) -> Self:
        view = super().replace(study, **changes)
        return view.model_copy(update={"source": view.source and study.find_state(view.source)})

    def get_bundle_options(self) -> dict[str, Any]:
        return self.model_dump(include=set(BundleOptions.model_fields))

    def to_link(self, study: Study) -> dict[str, list[str]]:
        """Query parameters for the choices that are not the study's defaults."""
        defaults = self.create_default(study).model_dump()
        link = {}
        for name, value in self.model_dump().items():
            if value != defaults[name]:
                if isinstance(value, dict):
                    value = tuple(f"{key}={_format_value(amount)}" for key, amount in value.items())
                link[name] = list(map(_format_value, value if isinstance(value, tuple) else [value])) or [""]
        return link

    @classmethod
    def from_link(cls, study: Study, link: Mapping[str, Sequence[str]]) -> tuple[Self, list[str]]:
        """The view that a link describes, and a message for each value that had to fall back."""
        view, messages = cls.create_default(study), []
        with suppress(TaskonomyError):  # together, values may be valid that are not when applied one by one
            return view._apply_link(study, link), []
        # Whether `require` and `exclude` conflict depends on `choose` and `minutes`, and weights name contrasts.
        for name, texts in sorted(link.items(), key=lambda item: (item[0] == "map_weights", item[0] in _LISTS)):
            try:
                view = view._apply_link(study, {name: texts})
            except TaskonomyError as error:
                reason = str(error).removeprefix(f"`{name}`: ")
                messages.append(f"The link's {name}={', '.join(texts)[:80]} was not used. {reason}")
        return view, messages

    def _apply_link(self, study: Study, link: Mapping[str, Sequence[str]]) -> Self:
        if not link.keys() <= type(self).model_fields.keys():
            raise TaskonomyError("There is no such setting.")
        view = self.replace(study, **{name: _parse_value(name, texts) for name, texts in link.items()})
        if "max_sources" in link and view.max_sources > study.largest_set:
            raise TaskonomyError(f"The largest measured set has {study.largest_set}.")
        return view


def _format_value(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _parse_value(name: str, texts: Sequence[str]) -> object:
    if name in _AMOUNTS:
        return parse_amounts(texts)
    return tuple(filter(None, texts)) if name in _LISTS else texts[-1]

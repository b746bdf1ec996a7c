"""Which estimates a study would use and what was left out, for people and for programs."""

from typing import Any

import pandas as pd

from precompute.activation.estimates import ActivationEstimates
from precompute.activation.selection import select_retests
from precompute.datasets.exclusions import format_report


def inspect_estimates(estimates: ActivationEstimates) -> dict[str, Any]:
    selection = select_retests(estimates)
    rows = selection.reader.rows
    map_counts = rows["state"].value_counts()
    return {
        "layout": estimates.layout,
        "provenance": estimates.origin.provenance,
        "subjects": len(selection.reader.subjects),
        "runs": len(rows[["subject", "task", "run"]].drop_duplicates()),
        "regions": len(estimates.regions),
        "states": {state.name: int(map_counts[state.name]) for state in selection.states},
        "tasks": {
            name: task.model_dump(include={"run_count", "run_minutes", "is_split"})
            | {"states": [state.name for state in selection.states if state.task == name]}
            for name, task in selection.tasks.items()
        },
        "dropped": selection.exclusions.format_messages(),
    }


def format_estimates_inspection(report: dict[str, Any]) -> str:
    tasks = pd.DataFrame(
        {
            "task": name,
            "states": len(task["states"]),
            "runs": task["run_count"],
            "minutes a run": f"{task['run_minutes']:.2f}",
            "retest": "halves of one run, which overstates reliability" if task["is_split"] else "another run",
        }
        for name, task in report["tasks"].items()
    )
    return "\n".join(
        [
            f"Layout:    {report['layout']}, {report['provenance']}",
            f"Subjects:  {report['subjects']:,} in {report['runs']:,} runs",
            f"Maps:      {sum(report['states'].values()):,} of {len(report['states']):,} states, in "
            f"{report['regions']:,} regions",
            "",
            tasks.to_string(index=False),
            "",
            format_report(report["dropped"]),
        ]
    )

"""Write docs/api.md from the docstrings of the public names."""

import inspect
import re
from annotationlib import Format
from pathlib import Path

import precompute
import taskonomy_core
from precompute.models.protocol import TransferModel
from taskonomy_core import plotting, reporting, statistics

OUTPUT_FILE = Path(__file__).parents[1] / "docs" / "api.md"
METHODS = {
    "ActivationEstimates": ["from_dataset", "from_arrays", "from_path"],
    "ActivationModel": ["from_study", "fit", "predict", "summarize_prediction", "plot_subject"],
    "Dataset": ["from_arrays", "select"],
    "TransferTaskonomy": ["fit", "transform"],
    "TransferModel": ["fit", "predict", "transfer", "encode", "compute_gradients", "describe"],
}


def format_entry(title: str, value: object) -> str:
    text = inspect.getdoc(value) or ""
    if inspect.isroutine(value):
        signature = inspect.signature(value, annotation_format=Format.STRING)
        parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
        text = f"{title}{signature.replace(parameters=parameters, return_annotation=signature.empty)}\n\n{text}"
    compact = re.sub(r"\n-{3,}\n", ":\n", text)
    return f"### {title}\n\n```text\n{compact}\n```\n"


def format_reference() -> str:
    parts = ["# API reference\n\nGenerated from the docstrings. [Python](python.md) has examples.\n"]
    for module in (precompute, taskonomy_core, statistics, plotting, reporting):
        parts.append(f"## {module.__name__}\n")
        for name in module.__all__:
            parts.append(format_entry(name, value := getattr(module, name)))
            parts += [format_entry(f"{name}.{method}", getattr(value, method)) for method in METHODS.get(name, ())]
    parts += ["## precompute.models.protocol\n", format_entry("TransferModel", TransferModel)]
    parts += [format_entry(f"TransferModel.{name}", getattr(TransferModel, name)) for name in METHODS["TransferModel"]]
    return "\n".join(parts)


if __name__ == "__main__":
    OUTPUT_FILE.write_text(format_reference(), encoding="utf-8")

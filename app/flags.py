"""Translating the library's messages, which name Python parameters in backticks, for users of the command line."""

import re
import shlex

RENAMED_FLAGS = {
    "tr_seconds": "tr",
    "output_directory": "out",
    "time_limit_seconds": "time-limit",
    "weights": "weight",
    "costs": "cost",
    "contrasts": "contrast",
    "map_weights": "map-weight",
}
SAME_NAME_FLAGS = """
    alternatives atlas background blocks budget choose condition_column confounds controls device dummy_scans exact
    examples exclude exclude_states families figures formats groups highlight max_sources merge_states minutes model
    preset raw replicate require rows scheduler seeds source_only state_level states subjects target task_minutes
    tasks values variant window_frames workers maps_only max_runs run_minutes runs
"""
FLAGS = {name: name.replace("_", "-") for name in SAME_NAME_FLAGS.split()} | RENAMED_FLAGS


def translate_parameters(message: str) -> str:
    """`max_sources` becomes --max-sources, and `state_level=task` becomes --state-level task."""

    def translate(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in FLAGS:
            return match[0].strip("`")
        return f"--{FLAGS[name]}" + ("" if value in (None, "True") else f" {shlex.quote(value)}")

    return re.sub(r"`([a-z_]+)(?:=([^`\n]*))?`", translate, message)

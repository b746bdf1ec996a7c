"""The figure bundle, with its captions and methods text."""

lazy from taskonomy_core.reporting.archive import Bundle, build_bundle

__all__ = ["Bundle", "build_bundle"]

"""Readers for single files, shared by the layouts."""

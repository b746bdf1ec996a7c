"""Datasets, their readers and the simulator."""

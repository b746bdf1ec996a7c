"""The noise of a study's distances, from its repeats, its held-out subjects and its training samples."""

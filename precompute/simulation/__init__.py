"""One forward model for generated datasets, fed with drawn or with real ingredients."""

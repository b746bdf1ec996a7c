"""From runs to balanced, cross-validated windows."""

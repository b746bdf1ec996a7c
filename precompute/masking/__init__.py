"""Masks, masked samples and the loss (Eq. 2), shared by every model."""

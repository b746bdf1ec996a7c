"""The masked autoencoder of the paper. No other package imports torch."""

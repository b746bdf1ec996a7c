"""The paper's design: gold models, transfers, pools, controls and Eq. 2 to 4, for any `TransferModel`."""

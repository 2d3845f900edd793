"""The stages of `orray changepoints`."""

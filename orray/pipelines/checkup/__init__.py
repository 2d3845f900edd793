"""The checks of `orray doctor`. None of them needs Ray."""

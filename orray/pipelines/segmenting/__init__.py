"""The parts of `orray hsmm`."""

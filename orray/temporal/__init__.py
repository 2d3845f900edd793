"""Models of time that need no gradients: change points, and the hidden semi-Markov model."""

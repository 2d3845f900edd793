"""Trained models at work: one class for each kind, opened from a run or a bundle alike."""

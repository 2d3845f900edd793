"""Readers of tracked people: joint arrays, Kinect datasets and the output of mesh recovery."""

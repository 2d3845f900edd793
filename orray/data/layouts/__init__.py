"""Folders whose file names say what a manifest would."""

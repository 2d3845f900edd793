"""People at work in an operating room, as monocular mesh recovery would track them."""

from .case import Case
from .script import ACTIONS, PEOPLE

__all__ = ["ACTIONS", "PEOPLE", "Case"]

"""A myomectomy on a hysteroscopy trainer, as endoscopic video and a log of sensor events."""

from .procedure import ACTIVITIES, GRAPH
from .trial import CHANNELS, Trial

__all__ = ["ACTIVITIES", "CHANNELS", "GRAPH", "Trial"]

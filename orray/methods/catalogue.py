"""The pretraining methods by name. A new one is a file beside this, and an entry here."""

from orray.methods.coclr import CoclrConfig
from orray.methods.contrast import ContrastConfig
from orray.methods.crossmodal import CrossModalConfig
from orray.methods.deepcluster import DeepClusterConfig
from orray.methods.mae import MaeConfig
from orray.methods.masked_joints import MaskedJointsConfig
from orray.methods.order import OrderConfig
from orray.methods.pace import PaceConfig
from orray.methods.pretext import PretextConfig
from orray.methods.progress import ProgressConfig
from orray.methods.sela import SelaConfig
from orray.methods.swav import SwavConfig

DEFAULT = ContrastConfig()
METHODS: dict[str, type[PretextConfig]] = {
    config.name: type(config)
    for config in (
        DEFAULT,
        CrossModalConfig(),
        PaceConfig(),
        OrderConfig(),
        CoclrConfig(),
        SelaConfig(),
        DeepClusterConfig(),
        SwavConfig(),
        MaeConfig(),
        ProgressConfig(),
        MaskedJointsConfig(),
    )
}

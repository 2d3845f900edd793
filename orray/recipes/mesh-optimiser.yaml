# Liu et al.: the Mixer's optimiser. Each has a learning rate that is usual for it.
title: Actions by optimiser
finetune: mesh-paper
rows:
  - {name: SGD, train.optimizer: sgd, train.optimizer.lr: 0.05}
  - {name: RMSProp, train.optimizer: rmsprop, train.optimizer.lr: 0.001}
  - {name: Adam, train.optimizer: adam}
  - {name: AdamW, train.optimizer: adamw, train.optimizer.weight_decay: 0.1}
  - {name: Muon, train.optimizer: muon}

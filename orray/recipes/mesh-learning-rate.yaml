# Liu et al.: the Mixer's learning rate.
title: Actions by learning rate
finetune: mesh-paper
rows:
  - {name: "0.0001", train.optimizer.lr: 0.0001}
  - {name: "0.001", train.optimizer.lr: 0.001}
  - {name: "0.003", train.optimizer.lr: 0.003}
  - {name: "0.01", train.optimizer.lr: 0.01}
  - {name: "0.1", train.optimizer.lr: 0.1}

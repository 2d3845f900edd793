# The simulator paper's ten-fold search over encoders, decoders and optimisers.
title: Remaining surgery progress by model
probe: progress
settings: {method.folds: 10}
rows:
  - {name: AlexNet, encoder: alexnet, method.cell: none}
  - {name: AlexNet + GRU, encoder: alexnet, method.cell: gru}
  - {name: AlexNet + LSTM, encoder: alexnet, method.cell: lstm}
  - {name: ResNet-18, method.cell: none}
  - {name: ResNet-18 + GRU, method.cell: gru}
  - {name: ResNet-18 + LSTM, method.cell: lstm}
search:
  - {setting: optimizer.name, values: [adam, rmsprop]}
  - {setting: optimizer.lr, values: [0.00001, 0.0001]}
gpus: 0.5

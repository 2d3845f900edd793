# The simulator paper's search over decoders and optimisers, in three folds with a small encoder.
title: Remaining surgery progress by model
probe: frames-small
settings: {method: progress, method.folds: 3, steps: 100, views.size: 32, optimizer.lr: 0.001}
rows:
  - {name: CNN only, method.cell: none}
  - {name: GRU, method.cell: gru}
  - {name: LSTM, method.cell: lstm}
search:
  - {setting: optimizer.name, values: [adam, rmsprop]}

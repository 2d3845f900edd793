# Single frames, in minutes on a laptop. Batches and lengths give the methods equal compute.
steps: 1500
batch_size: 128
checkpoint_every: 100
encoder: {name: small}
views: {size: 48, min_area: 0.4, flip: false}
optimizer: {name: adamw, lr: 0.002, weight_decay: 0.05, warmup: 0.05}
methods:
  contrast:
    steps: 800
    optimizer: {name: muon, lr: 0.01}
  crossmodal:
    method: {prototypes: 100, epsilon: 0.05, temperature: 0.1, hidden: 512, projection: 128}
  sela:
    method: {prototypes: 100, relabellings: 30}
  deepcluster:
    batch_size: 64
    method: {prototypes: 100, hidden: 512}
  swav:
    steps: 950
    batch_size: 64
    # Crops this small are hard to match, and the usual epsilon of 0.05 lets the codes collapse.
    method: {prototypes: 100, epsilon: 0.02, hidden: 512, small_crops: 4, small_size: 24, small_area: 0.15}
  coclr:
    steps: 2000
    method: {queue: 512, hidden: 512, momentum: 0.99}
    optimizer: {final_lr: 1}
  mae:
    steps: 1350
    encoder: {name: smallvit}
    method: {decoder_width: 64, decoder_depth: 2}
  progress:
    steps: 200
    batch_size: 2
    checkpoint_every: 50
    encoder: {norm: group}
    views: {min_area: 0.8, flip: true}
    optimizer: {name: muon, lr: 0.005}

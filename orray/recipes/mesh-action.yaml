# Actions of tracked people, for any skeleton. docs/mesh.md says how these settings were chosen.
task: action
validation: 0  # The last weights are kept, so no training case is lent to validation.
network: {name: pyramid, embedding: motion, width: 64, depth: 3, members: 4}
body: {joints: all, frames: 32, whole: 40}
distortion: {slide: 0.5, trim: 0.15, warp: 0.15, shear: 0.2, vigour: 0.3, offset: 0.25}
action: {label_smoothing: 0.1}
train:
  steps: 1500
  batch_size: 32
  precision: fp32
  optimizer: {name: muon, lr: 0.01, weight_decay: 0.1, warmup: 0.05}

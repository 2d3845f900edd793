# Liu et al. (2024): an MLP-Mixer on the joint positions of 5-second clips, by unweighted cross-entropy.
# The paper's sizes are not known to us, so these are ours.
task: action
network: {name: mixer, embedding: raw, width: 64, depth: 4}
body: {joints: all, seconds: 5, frames: 50}
train:
  steps: 300
  batch_size: 32
  checkpoint_every: 100
  precision: fp32
  optimizer: {name: adam, lr: 0.003, weight_decay: 0, warmup: 0.05}

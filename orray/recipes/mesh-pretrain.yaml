# Pretrains the network of mesh-action on unlabelled tracks, by hiding joints.
method: {name: joints}
network: {name: pyramid, embedding: motion, width: 64, depth: 3, members: 4}
body: {joints: all, frames: 32}
distortion: {slide: 1, trim: 0.15, warp: 0.15, shear: 0.2, vigour: 0.3, offset: 0.25}
steps: 1000
batch_size: 32
precision: fp32
optimizer: {name: muon, lr: 0.004, weight_decay: 0.1, warmup: 0.05}

# The simulator paper's progress model, for a GPU. Its text gives no size, rate or length: these are ours.
method: {name: progress, cell: gru, glance: 0, tint: 0}
init: imagenet
encoder: {name: resnet18}
views: {size: 224, min_area: 1, flip: false}
epochs: 50
batch_size: 2
checkpoint_every: 100
optimizer: {name: adam, lr: 0.0001, weight_decay: 0, final_lr: 1}

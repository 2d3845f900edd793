# What pretraining on unlabelled tracks adds when labels are few.
title: Actions from few labels
finetune: mesh-action
metric: accuracy
settings: {train.steps: 400}
pretrain:
  - {name: pretrained, recipe: mesh-pretrain}
rows:
  - {name: From scratch}
  - {name: Pretrained, init: pretrained}
labels: [0.1, 0.25]
seeds: [0, 1, 2]

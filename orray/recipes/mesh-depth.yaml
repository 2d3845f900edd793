# Liu et al.: the number of Mixer layers.
title: Actions by the Mixer's depth
finetune: mesh-paper
rows:
  - {name: 1 layer, network.depth: 1}
  - {name: 2 layers, network.depth: 2}
  - {name: 4 layers, network.depth: 4}
  - {name: 8 layers, network.depth: 8}

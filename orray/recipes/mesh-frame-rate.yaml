# Liu et al.: the Mixer on fewer and fewer frames of each 5-second clip.
title: Actions by frame rate
finetune: mesh-paper
rows:
  - {name: 25 fps, body.rate: 25, body.frames: 125}
  - {name: 10 fps, body.rate: 10, body.frames: 50}
  - {name: 5 fps, body.rate: 5, body.frames: 25}
  - {name: 2 fps, body.rate: 2, body.frames: 10}
  - {name: 1 fps, body.rate: 1, body.frames: 5}

# Liu et al.: the joints that handle tools, each left out of their best set of positions in turn.
title: Actions without single joints of the arm
finetune: mesh-paper
settings: {body.joints: [pelvic, arm, cranial]}
rows:
  - {name: "pelvic, arm and cranial"}
  - {name: without wrists, body.without: wrist}
  - {name: without elbows, body.without: elbow}
  - {name: without shoulders, body.without: shoulder}
  - {name: without the arms, body.without: arm}

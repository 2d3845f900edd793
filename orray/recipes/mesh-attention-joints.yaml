# Liu et al.: the joints that show where a person looks, each left out of the poses in turn.
title: Actions without single joints of attention
finetune: mesh-paper
settings: {body.joints: none, body.poses: [pelvic, arm, cranial, thorax]}
rows:
  - {name: "pelvic, arm, cranial and thorax"}
  - {name: without the head, body.without: head}
  - {name: without the neck, body.without: neck}
  - {name: without head and neck, body.without: [head, neck]}
  - {name: without the pelvis, body.without: pelvis}

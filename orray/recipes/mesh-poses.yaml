# Liu et al.: the Mixer on the poses of more and more joint groups.
title: Actions from the poses of joint groups
finetune: mesh-paper
settings: {body.joints: none}
rows:
  - {name: pelvic, body.poses: pelvic}
  - {name: and arm, body.poses: [pelvic, arm]}
  - {name: and cranial, body.poses: [pelvic, arm, cranial]}
  - {name: and thorax, body.poses: [pelvic, arm, cranial, thorax]}
  - {name: and spine, body.poses: [pelvic, arm, cranial, thorax, spine]}
  - {name: and leg, body.poses: [pelvic, arm, cranial, thorax, spine, leg]}

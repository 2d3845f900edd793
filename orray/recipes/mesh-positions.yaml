# Liu et al.: the Mixer on the positions of more and more joint groups.
title: Actions from the positions of joint groups
finetune: mesh-paper
rows:
  - {name: pelvic, body.joints: pelvic}
  - {name: and arm, body.joints: [pelvic, arm]}
  - {name: and cranial, body.joints: [pelvic, arm, cranial]}
  - {name: and thorax, body.joints: [pelvic, arm, cranial, thorax]}
  - {name: and spine, body.joints: [pelvic, arm, cranial, thorax, spine]}
  - {name: and leg, body.joints: [pelvic, arm, cranial, thorax, spine, leg]}

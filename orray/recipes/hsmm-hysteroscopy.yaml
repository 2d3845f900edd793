# The simulator paper's SensorHSMM, for `orray simulate hysteroscopy`. --observables makes it UpdateGateHSMM.
graph: hysteroscopy
labels: 0.000001  # One trial.
rate: 2
sensors:
  gaussian: false
  # The myoma's place differs by trial, so positions count only by how they move.
  bins:
    - {channels: [depth], of: offset, edges: [-6]}
    - {channels: [depth], of: change, edges: [-3, -1, 1, 3]}
    - {channels: [rotation], of: speed, count: 3}
    - {channels: [x, y], of: speed, count: 2}
model:
  n_iter: 10
  shape: 6
  concentration: 5
  temper: 0.5
  unlabelled_weight: 0.05

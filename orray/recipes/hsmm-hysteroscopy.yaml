# The simulator paper's SensorHSMM, for `orray simulate hysteroscopy`. --observables makes it UpdateGateHSMM.
graph: hysteroscopy
labels: 0.000001  # One trial.
rate: 2
sensors:
  gaussian: false
  bins:
    - {channels: [depth], count: 4}
    - {channels: [x, y, depth, rotation], of: speed, count: 3}

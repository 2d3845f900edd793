# Activities from any sensor table, in seconds on a laptop.
rate: 5
sensors:
  per_case: true
  context: [0.6, 1.8]
  motion: 1
  components: 48
model:
  n_iter: 8
  temper: 0.3
  shrinkage: 0.3
  same_units: true

# Activities from any sensor table, in seconds on a laptop.
rate: 5
sensors:
  motion: 1
  components: 64
model:
  n_iter: 8
  temper: auto
  shrinkage: 0.1
  same_units: true
  unlabelled_weight: 0.1

# The delta rule on one row: each weight moves by -alpha * input * (predicted - expected).
# The figures are from BrainsToBytes, "Deep Learning Basics (6)".
data:
  inputs: [[0.2, 2.3, 1.2]]
  targets: [[8, 46, 0.1]]
initial_weights:
  - weight:
      - [7.1, 1.1, 4.4]
      - [5.7, 3, 9.1]
      - [2.2, 5.3, 7]
grid:
  alpha: 0.2
  epochs: [1, 100]  # one step, and as many as it takes
  tolerance: 1e-6
  bias: false
  output: linear
  loss: half_sse
  batch_size: 1
  shuffle: false
  dtype: float64

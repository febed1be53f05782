# The delta rule on one row: each weight moves by -alpha * input * (predicted - expected).
# The figures are from BrainsToBytes, "Deep Learning Basics (6)", which takes alpha 0.2.
#
# Each step multiplies the error by 1 - 6.77 * alpha, where 6.77 is the sum of the squared inputs.
# So 0.15 all but cancels it, and converges soonest. Less creeps up on the targets, more overshoots
# them, and past 0.295 the error grows.
data:
  inputs: [[0.2, 2.3, 1.2]]
  targets: [[8, 46, 0.1]]
initial_weights:
  - weight:
      - [7.1, 1.1, 4.4]
      - [5.7, 3, 9.1]
      - [2.2, 5.3, 7]
grid:
  alpha: [0.05, 0.15, 0.2, 0.25, 0.3]
  epochs: [1, 100]  # one step, and as many as it takes
  tolerance: 1e-6
  bias: false
  output: linear
  loss: half_sse
  batch_size: 1
  shuffle: false
  dtype: float64

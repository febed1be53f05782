# Backpropagation through a 2-2-1 network of sigmoid units, a row at a time.
data:
  inputs: [[-1, -5.5], [-3.5, -2], [5, 6.5], [3, 1.5]]
  targets: [[0.98], [0.95], [0.01], [0.2]]
grid:
  alpha: 0.15
  epochs: 1000
  seed: {from: 0, to: 7}
  hidden: 2
  activation: sigmoid
  output: sigmoid
  init: gaussian
  loss: mse
  batch_size: 1
  shuffle: false
  dtype: float64

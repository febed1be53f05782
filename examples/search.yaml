# Too many combinations for a grid: sample 128 settings, and drop the worse half at each rung.
data:
  path: diabetes.csv
  target: progression
  test: 0.2
search: {method: halving, trials: 128, seed: 0}
grid:
  alpha: {from: 1e-4, to: 1e-1, log: true}
  weight_decay: {from: 1e-5, to: 1e-1, log: true}
  hidden: [[8], [32], [32, 16]]
  activation: [tanh, relu]
  optimizer: [momentum, adam]
  epochs: 160
  seed: [0, 1, 2]

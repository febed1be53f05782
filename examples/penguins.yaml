# A penguin's species, from a table with text columns and missing values.
data:
  path: penguins.csv
  target: species
  drop: [year]
  folds: 5
  test: 0.2
grid:
  alpha: {from: 0.01, to: 1, count: 5, log: true}
  hidden: [[], [16]]
  activation: tanh
  epochs: 200
  patience: 20
  seed: [0, 1, 2]

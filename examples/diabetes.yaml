# How far diabetes will have progressed in a year, from ten measurements of 442 patients.
name: diabetes
data:
  path: diabetes.csv
  target: progression
  validation: 0.2
grid:
  alpha: {from: 1e-4, to: 1e-1, count: 16, log: true}
  epochs: [50, 200]
  seed: {from: 0, to: 7}
  hidden: [[], [16], [32, 16]]

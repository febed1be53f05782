# XOR, as a lesson in what alpha, epochs and seed each do. A run has converged once its loss is
# down to `tolerance`. Settings are ranked by how many of their runs get there, then by how soon.
#
# alpha   is the size of each step. At 0.1 no run converges in 3,000 epochs. Larger steps arrive
#         sooner, until they are so large that fewer runs arrive at all.
# epochs  is how long a run may go on. After 100, no alpha has solved it for most seeds.
# seed    is where it starts. Some starts end in a local minimum whatever the other two are,
#         which is why no setting converges every time.
#
# Run it, then `sweep report examples/xor.yaml` to see the plateau and the spread over seeds.
data:
  inputs: [[0, 0], [0, 1], [1, 0], [1, 1]]
  targets: [[0], [1], [1], [0]]
grid:
  alpha: [0.1, 0.5, 2, 5, 10, 30]
  epochs: [100, 3000]
  tolerance: 0.01
  seed: {from: 0, to: 31}
  hidden: 2
  output: sigmoid
  init: gaussian
  batch_size: full

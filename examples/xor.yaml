# XOR, as a lesson in what alpha, epochs and seed each do. A train_rmse of 0.5 is guessing,
# and one below 0.1 has solved it.
#
# alpha   is the size of each step. At 0.1 the network is still guessing after 2,000 epochs.
#         At 2 it solves XOR for most seeds.
# epochs  is how long it goes on. After 100, even alpha 2 has not solved it.
# seed    is where it starts. Some starts end in a local minimum whatever the other two are,
#         which is why settings are ranked by their mean over seeds.
#
# Run it, then `sweep report examples/xor.yaml` to see the plateau and the spread over seeds.
data:
  inputs: [[0, 0], [0, 1], [1, 0], [1, 1]]
  targets: [[0], [1], [1], [0]]
grid:
  alpha: [0.1, 0.5, 2]
  epochs: [100, 2000]
  seed: {from: 0, to: 15}
  hidden: 2
  output: sigmoid
  init: gaussian
  batch_size: full

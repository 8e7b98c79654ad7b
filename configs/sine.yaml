# A noisy sine curve: the width of the tube, the cost and the width of the kernel.
data: ../data/sine.csv
recipe: classic
holdout: 0.25
epsilon: [0.05, 0.2, 0.5, 1]
cost: {from: 1, to: 256, steps: 5, scale: log}
gamma: {from: 0.01, to: 100, steps: 5, scale: log}

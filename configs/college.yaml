# Private or public: four kernels x 30 costs. Give it the table: see docs/examples.md.
target: Private
recipe: classic
metric: error
kernel: [linear, poly, rbf, sigmoid]
coef0: 0  # e1071's default; for poly ours is 1
cost: {from: 0.1, to: 3, steps: 30}

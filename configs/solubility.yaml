# Log solubility from 228 descriptors. Give it the table: see docs/examples.md.
target: solubility
recipe: classic
gamma: sigest
cost: {from: 0.25, to: 2048, steps: 14, scale: log}
metric: [rmse, rsq]

# Species with no measurement at all: only where, when and which sex.
data: ../data/penguins.csv
target: species
features: [island, sex, year]
holdout: 0.2
metric: [roc_auc, accuracy]
probability: true
recipe:
  - categorical: {columns: [year]}
  - impute_knn: {columns: [sex]}
  - dummy
  - normalize
cost: [0.25, 1, 4, 16]
gamma: [0.01, 0.1, 1]

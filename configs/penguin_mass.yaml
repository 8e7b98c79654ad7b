# Body mass from everything else: 20 space-filling candidates, judged by repeated 10-fold.
data: ../data/penguins.csv
target: body_mass_g
holdout: 0.2
cv: 10
repeats: 3
metric: [rmse, rsq]
recipe:
  - drop_missing
  - categorical: {columns: [year]}
  - dummy
  - nzv
  - corr
  - lincomb
  - normalize
  - yeo_johnson
kernel: rbf
search: random
candidates: 20
cost: {from: 0.1, to: 100, scale: log}
gamma: {from: 0.001, to: 1, scale: log}
epsilon: {from: 0, to: 0.2}

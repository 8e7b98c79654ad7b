# High or low quality: three kernels compared. Give it the table: see docs/examples.md.
target: Quality
cv: 5
holdout: 0.2
recipe: [normalize, nzv, corr, lincomb]
cost: [0.1, 1, 10]
grid:
  - kernel: linear
  - {kernel: poly, degree: [2, 3]}
  - {kernel: rbf, gamma: [0.01, 0.1, 1]}

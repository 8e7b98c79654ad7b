# Percent body fat: three kernels compared. Give it the table: see docs/examples.md.
target: BodyFat
cv: 5
holdout: 0.2
recipe: [normalize, nzv, corr, lincomb]
# The plain SVM, as tidymodels fits it.
no_shift: true
min_prediction: none
cost: [0.1, 1, 10]
grid:
  - kernel: linear
  - {kernel: poly, degree: [2, 3]}
  - {kernel: rbf, gamma: [0.01, 0.1, 1]}

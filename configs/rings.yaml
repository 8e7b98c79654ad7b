# Concentric rings under each kernel, with a small and a large gamma.
data: ../data/rings.csv
recipe: classic
kernel: [linear, poly, rbf, laplace, sigmoid]
degree: 2
gamma: [0.01, 1, 100]

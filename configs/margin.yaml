# A straight boundary between two clouds, in the columns' own units. So large a cost is in effect
# a hard margin.
data: ../data/separable.csv
recipe: classic
kernel: linear
no_scale: true
cost: 1000

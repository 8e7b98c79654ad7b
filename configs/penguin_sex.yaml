# Sex from the four measurements, at the settings of a well-known kernlab example.
data: ../data/penguins_train.csv
target: sex
recipe: classic
features: [bill_length_mm, bill_depth_mm, flipper_length_mm, body_mass_g]
positive: male
kernel: rbf
gamma: 1
cost: 0.3715

# What examples/retrain.sh trains, and the bar that a new model must clear to replace the old one.
target: species
probability: true
holdout: 0.25
require: ["accuracy>=0.95", "roc_auc>=0.99"]
refit_all: true

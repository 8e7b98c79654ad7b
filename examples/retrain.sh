#!/usr/bin/env bash
# Retrain, release the new model only if it is good enough, and score a stream.
#
#   retrain.sh TRAINING_DATA MODEL < new_rows.csv > predictions.csv
#
# Status 3 means that the new model missed the bar and the earlier one, if any, did the scoring.
set -euo pipefail

usage="usage: retrain.sh TRAINING_DATA MODEL < new_rows.csv"
data=${1:?$usage}
model=${2:?$usage}
config=$(dirname "$0")/../configs/release.yaml

# A failed requirement writes nothing, and a write is atomic, so the live model can be the output.
status=0
svm fit "$data" --config "$config" --output "$model" >&2 || status=$?

if [[ $status -eq 3 && -e $model ]]; then
    echo "keeping the earlier $model" >&2
elif [[ $status -ne 0 ]]; then
    exit "$status"
fi

svm predict "$model" - --proba --format csv
exit "$status"

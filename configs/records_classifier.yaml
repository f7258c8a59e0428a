# A classifier on existing TFRecords, whose features are single int64 values.
# Data: any such records with a `label` of 0, 1 or 2. `.venv/bin/python configs/look_alike.py records_classifier` writes some.
version: 1
name: records_classifier

data:
  path: data/records_classifier
  label: label

model:
  classes: [0, 1, 2]  # A row with any other label stops the run.
  hidden: [10, 10, 10]

train:
  epochs: 20
  learning_rate: 0.01

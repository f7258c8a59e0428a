# Linear regression from X[40] to Y[10]. The run's coefficients.csv has the coefficients in X's and Y's own units.
# Data: a folder of ZLIB TFRecords. `.venv/bin/python configs/look_alike.py linear_records` writes one from known coefficients.
version: 1
name: linear_records

data:
  path: data/linear_records
  label: Y

model:
  type: linear

train:
  batch_size: 1024
  steps: 1000

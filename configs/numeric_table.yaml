# A large table of numbers, with the label in its first column.
# Data: HIGGS (Baldi, Sadowski and Whiteson 2014, UCI Machine Learning Repository): no header, 0 or 1, then 28 numbers.
# Save it at data.path, or write a look-alike there with `.venv/bin/python configs/look_alike.py numeric_table`.
version: 1
name: numeric_table

data:
  path: data/numeric_table.csv
  label: col0
  header: false
  compression: zlib

model:
  hidden: [100, 10]
  l2: 0.0001

train:
  batch_size: 16384
  learning_rate: 0.01

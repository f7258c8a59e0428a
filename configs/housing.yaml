# House prices, from many CSV files for each split.
# Data: California housing (Pace and Barry 1997, via A. Géron), cut into train_*.csv, valid_*.csv and test_*.csv.
# Save them in data.path, or write a look-alike there with `.venv/bin/python configs/look_alike.py housing`.
version: 1
name: housing

data:
  path: data/housing
  label: median_house_value
  drop: [ocean_proximity]
  pack:
    inputs: {columns: longitude..median_income}
  shards: 20
  compression: gzip

split:
  files: {train: train_*.csv, eval: valid_*.csv, test: test_*.csv}

model:
  layers:
    - Dense: {units: 30, activation: relu}
    - Dense: 1

train:
  optimizer: SGD
  schedule: constant
  batch_size: 32
  epochs: 100
  patience: 5
  min_delta: 0.01

evaluate:
  split: test

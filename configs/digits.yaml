# A small convolutional network on handwritten digits.
# Data: MNIST (LeCun, Cortes and Burges) as J. Redmon's CSV: no header, the digit, then 784 grey values.
# Save it at data.path, or write a look-alike there with `.venv/bin/python configs/look_alike.py digits`.
version: 1
name: digits

data:
  path: data/digits.csv
  label: col0
  header: false
  pack:
    image: {columns: col1..col784, shape: [28, 28, 1]}

features:
  numbers: min_max

model:
  layers:
    - Conv2D: {filters: 3, kernel_size: 28, padding: same, activation: relu, kernel_regularizer: {L2: 0.001}}
    - Flatten
    - Dropout: 0.09
    - Dense: {units: 10, activation: softmax}

train:
  optimizer: Adam
  batch_size: 256
  epochs: 5

# Predicts a penguin's species from its measurements. `make demo` runs this.
# The data's credit is in data/README.md.
version: 1
name: penguins

data:
  path: data/penguins.csv
  label: species

features:
  exclude: [year]

model:
  hidden: [32, 32]

train:
  epochs: 20

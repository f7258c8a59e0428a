# Minutes to deliver an order, retrained every day on the last two weeks. docs/daily.md walks through it.
# Write 30 made-up days to data.path with `.venv/bin/python configs/look_alike.py daily`.
version: 1
name: deliveries

data:
  path: data/daily  # Holds 2026-03-01.csv, 2026-03-02.csv, …
  window: 14
  label: minutes

split:
  time: placed
  eval_last: 2d
  test_last: 2d

features:
  exclude: [order]

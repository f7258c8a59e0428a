# Weekly sales by store and department. The file is ordered by store, so it must be shuffled as a whole.
# Data: train.csv of Walmart's Store Sales Forecasting competition on Kaggle, 421,570 rows.
# Save it at data.path, or write a look-alike there with `.venv/bin/python configs/look_alike.py weekly_sales`.
version: 1
name: weekly_sales

data:
  path: data/weekly_sales.csv
  label: Weekly_Sales

features:
  columns: {Store: vocabulary, Dept: vocabulary}

model:
  hidden: [128, 64]

train:
  cache: true  # Every epoch shuffles all the rows in memory.
  steps: 20000
  batch_size: 100
  eval_batch_size: 20

evaluate:
  slices: [IsHoliday, Store]

# Weekly sales, joined with each week's conditions and each store's size. docs/sql.md has the rules.
# Data: train.csv, features.csv and stores.csv of Walmart's Store Sales Forecasting competition on Kaggle.
# Save them at data.tables, or write look-alikes there with `.venv/bin/python configs/look_alike.py store_sales`.
# Then `rowmill predict latest test.csv -o out.csv` joins the competition's test.csv in the same way.
version: 1
name: store_sales

data:
  tables:
    sales: data/store_sales/train.csv
    features: data/store_sales/features.csv
    stores: data/store_sales/stores.csv
  query: |
    SELECT sales.*, features.* EXCLUDE (Store, Date, IsHoliday), stores.Type, stores.Size
    FROM sales
    LEFT JOIN features USING (Store, Date)
    LEFT JOIN stores USING (Store)
  label: Weekly_Sales

split:
  time: Date
  eval_from: "2012-05-01"
  test_from: "2012-08-01"

features:
  columns: {Store: vocabulary, Dept: vocabulary}

evaluate:
  slices: [Type]

# A forecast of weekly sales up to 26 weeks ahead, which must outperform the same week last year. See docs/splits.md.
# Data: train.csv, features.csv and stores.csv of Walmart's Store Sales Forecasting competition on Kaggle.
# Save them at data.tables, or write look-alikes there with `.venv/bin/python configs/look_alike.py store_sales`.
# Then `rowmill predict latest test.csv -o out.csv` joins the competition's test.csv in the same way.
version: 1
name: store_sales

data:
  tables:
    sales: data/store_sales/train.csv
    past: data/store_sales/train.csv # When you predict, `sales` is the new file and this stays.
    features: data/store_sales/features.csv
    stores: data/store_sales/stores.csv
  query: |
    WITH quarters AS (
      SELECT *, avg(Weekly_Sales) OVER (
        PARTITION BY Store, Dept ORDER BY Date RANGE INTERVAL 84 DAYS PRECEDING) AS quarter
      FROM past)
    SELECT sales.*, features.* EXCLUDE (Store, Date, IsHoliday), stores.Type, stores.Size,
      year_ago.Weekly_Sales AS last_year, year_ago.quarter AS quarter_last_year, recent.quarter AS recent_quarter,
      CASE WHEN sales.IsHoliday THEN 5 ELSE 1 END AS weight
    FROM sales
    LEFT JOIN features USING (Store, Date)
    LEFT JOIN stores USING (Store)
    LEFT JOIN quarters year_ago
      ON (year_ago.Store, year_ago.Dept, year_ago.Date + INTERVAL 364 DAYS) = (sales.Store, sales.Dept, sales.Date)
    LEFT JOIN quarters recent
      ON (recent.Store, recent.Dept, recent.Date + INTERVAL 182 DAYS) = (sales.Store, sales.Dept, sales.Date)
  label: Weekly_Sales

split:
  time: Date
  eval_from: "2012-05-01"
  test_from: "2012-08-01"

features:
  columns: {Store: vocabulary, Dept: vocabulary, last_year: auto}
  exclude: [weight]

evaluate:
  baseline: last_year
  weight: weight
  metric: mae
  slices: [Type]

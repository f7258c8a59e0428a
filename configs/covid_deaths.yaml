# Each place's new deaths, from those of the days before. docs/daily.md walks through it.
name: covid
data:
  path: data/covid  # Johns Hopkins University's daily reports, as 2020-03-01.csv, 2020-03-02.csv, …
  window: 14
  rename: {Province_State: Province/State, Country_Region: Country/Region}
  columns: {Admin2: text}  # The county, which the first reports lack.
  query: |
    WITH totals AS (
      SELECT span_date AS day, concat_ws(', ', Admin2, "Province/State", "Country/Region") AS place,
        max(Deaths) AS deaths, max(Confirmed) AS cases
      FROM spans GROUP BY ALL)
    SELECT day, place, deaths - lag(deaths) OVER days AS new_deaths,
      lag(deaths) OVER days - lag(deaths, 2) OVER days AS deaths_yesterday,
      (lag(deaths) OVER days - lag(deaths, 4) OVER days) / 3 AS deaths_lately,
      (lag(cases) OVER days - lag(cases, 4) OVER days) / 3 AS cases_lately,
      lag(deaths) OVER days AS deaths_so_far, lag(cases) OVER days AS cases_so_far
    FROM totals WINDOW days AS (PARTITION BY place ORDER BY day)
    QUALIFY lag(day) OVER days = day - INTERVAL 1 DAY AND new_deaths >= 0
  label: new_deaths
split: {time: day, eval_last: 1d, test_last: 1d}
features: {exclude: [day, place]}
train: {loss: poisson, effort: quick}

site_name: Rowmill
site_dir: build/site
strict: true
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}
hooks: [docs/hooks.py]
validation:
  omitted_files: warn
  links: {anchors: warn, unrecognized_links: warn}
nav:
  - Rowmill: index.md
  - Tutorial: tutorial.md
  - Installing: install.md
  - Changelog: changelog.md
  - Commands and Python API: commands.md
  - Config: config.md
  - Input files: input.md
  - Splits: splits.md
  - SQL: sql.md
  - Notebooks: notebooks.md
  - Retraining every day: daily.md
  - When columns change: columns.md
  - Features and models: models.md
  - Your own model: own-model.md
  - Counts, amounts and ranges: losses.md
  - GPUs: gpus.md
  - Text and lists: text.md
  - Checking data and models: gates.md
  - Rare events and thresholds: decisions.md
  - Forecasts: forecasts.md
  - Predicting for a file: predicting.md
  - Scoring a labelled file: evaluating.md
  - Serving a model: serving.md
  - The weights as CSV: weights.md
  - Lineage: lineage.md
  - The report: report.md
  - Steps of your own: extending.md
  - Kubeflow Pipelines: kubeflow.md
  - Beyond one machine: scale.md
  - Performance: performance.md
  - What has been run: status.md
  - Architecture: architecture.md

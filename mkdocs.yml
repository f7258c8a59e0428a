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
  - Commands: commands.md
  - Config: config.md
  - Python and notebooks: notebooks.md
  - Input files: input.md
  - SQL: sql.md
  - Splits and forecasts: splits.md
  - Labels and features: features.md
  - Models and training: models.md
  - Your own model: own-model.md
  - GPUs: gpus.md
  - Checking data and models: gates.md
  - Retraining every day: daily.md
  - Predicting and scoring: predicting.md
  - Serving a model: serving.md
  - The weights as CSV: weights.md
  - Runs and their lineage: lineage.md
  - Your own TFX steps and pipelines: extending.md
  - Kubeflow Pipelines: kubeflow.md
  - Beyond one machine: scale.md
  - Performance: performance.md
  - What has been run: status.md
  - Architecture: architecture.md
  - Changelog: changelog.md

"""The graph on Kubeflow Pipelines 2: a task for each TFX node, all sharing one root and one store."""

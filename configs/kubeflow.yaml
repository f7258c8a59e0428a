# The penguins model on Kubeflow Pipelines 2, with a GPU for the Trainer. docs/kubeflow.md goes through it.
version: 1
name: penguins

data:
  path: /mnt/rowmill/data/penguins.csv  # As the pods see it.
  label: species

features:
  exclude: [year]

train:
  epochs: 20
  device: gpu  # Fails if the pod has no GPU that TensorFlow can use, where `auto` would take the CPU.
  deterministic: true  # So that the run can be reproduced bit for bit.

metadata:  # The server that kubernetes/store.yaml starts.
  host: rowmill-metadata

kubeflow:
  image: registry.example.com/rowmill:0.2.0
  root: /mnt/rowmill/runs
  volumes:
    rowmill: /mnt/rowmill  # The claim in kubernetes/volume.yaml.
  password_secret: rowmill-metadata/password
  cpu: 2
  memory: 4Gi
  retries: 2
  gpus: 1
  steps:
    ExampleGen: {cpu: 8}
    Transform: {cpu: 8, memory: 8Gi}
    Trainer:
      image: registry.example.com/rowmill:0.2.0-gpu
      cpu: 4
      memory: 16Gi
      node_selector: {nvidia.com/gpu.present: "true"}

"""The tf.data pipelines that feed a model: the Trainer's, or the user's own."""

"""Transform: fits the preprocessing on the training split, saves it as a tensorflow-transform graph, and applies it."""

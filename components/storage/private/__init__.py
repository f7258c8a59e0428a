"""The parts of Beam's and TFX's file systems that are not public."""

"""Runs a function over tasks on Beam, on this machine or on a cluster."""

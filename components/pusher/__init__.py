"""Pusher: copies a blessed model to a versioned folder for TF Serving."""

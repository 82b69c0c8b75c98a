"""Checkpoints: their files, and the families that map a config and its tensors to the grammar."""

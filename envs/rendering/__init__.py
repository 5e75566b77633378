"""Rendering of episodes. Each environment's viewer builds a `Scene`, which `image` and `text` draw."""

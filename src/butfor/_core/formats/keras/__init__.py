"""Keras models: `.h5` files of Keras 2 and 3, `.keras` files and live objects."""

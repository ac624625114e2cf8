"""What is wrong with a network, in words: checks of its targets, its loss and its activations."""

"""What a network is: its grammar, its layers with their shapes and tensors, and its optimiser."""

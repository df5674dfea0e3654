"""The ops of neural networks, under PyTorch's names."""

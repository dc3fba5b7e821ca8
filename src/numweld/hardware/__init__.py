"""What this machine has, read without starting CUDA."""

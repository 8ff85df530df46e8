"""GPT-2 on safe Rust kernels. PyTorch holds the tensors, and computes nothing."""

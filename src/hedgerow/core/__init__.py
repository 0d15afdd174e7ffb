"""What every solver shares: kernels, row blocks, budgets, certificates, columns and saved state."""

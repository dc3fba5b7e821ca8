"""The data that passes between the layers (primitives, nodes, plans, kernels), with its printer and verifier."""

"""How one call is run: the registry, the policy, the three kinds of node, the fallback, and other libraries."""

"""A loop's syntax tree and the types of its variables, to LLVM IR with the guards that keep Python's semantics."""

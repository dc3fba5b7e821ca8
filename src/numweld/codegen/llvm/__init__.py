"""From a kernel description to LLVM IR, and to machine code for this CPU."""

"""Turn one kernel description into CUDA C or LLVM IR, and that into a cached binary."""

"""StableHLO programs, as MLIR bytecode in the VHLO dialect."""

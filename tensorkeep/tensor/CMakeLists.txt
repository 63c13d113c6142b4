# Dtypes, shapes, blobs, and tensors in memory.
tensorkeep_library(tensor
  PUBLIC tensorkeep::base)

# At -O2, GCC leaves the loops over numbers scalar.
target_compile_options(tensorkeep_tensor PRIVATE $<$<CONFIG:Release>:-O3>)

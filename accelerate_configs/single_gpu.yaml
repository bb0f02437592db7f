# One process, on the first GPU or else on the CPU.
# Here and in the other configurations, precision, accumulation and clipping are the recipe's.
distributed_type: "NO"
num_processes: 1

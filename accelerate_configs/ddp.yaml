# A whole copy of the model on each GPU of this machine.
distributed_type: MULTI_GPU
num_processes: auto  # one for each GPU; --num_processes takes fewer

# DeepSpeed ZeRO-2 over several machines; --zero_stage 3 shards the frozen weights too. On each machine, add:
#   --num_machines N --num_processes GPUS_IN_ALL --machine_rank 0..N-1 --main_process_ip FIRST_MACHINE
# slurm.sbatch works these out from the allocation.
distributed_type: DEEPSPEED
same_network: true
main_process_port: 29500
deepspeed_config:
  deepspeed_multinode_launcher: standard  # started on each machine, so it needs neither ssh nor a hostfile
  zero_stage: 2
  zero3_init_flag: false

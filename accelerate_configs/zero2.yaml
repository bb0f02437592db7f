# DeepSpeed ZeRO-2 on each GPU of this machine: LoRA's gradients and optimiser state are sharded.
distributed_type: DEEPSPEED
num_processes: auto  # one for each GPU; --num_processes takes fewer
deepspeed_config:
  zero_stage: 2

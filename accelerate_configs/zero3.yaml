# DeepSpeed ZeRO-3 on each GPU of this machine: the frozen weights are sharded too, for a model that fits no one GPU.
distributed_type: DEEPSPEED
num_processes: auto  # one for each GPU; --num_processes takes fewer
deepspeed_config:
  zero_stage: 3
  zero3_init_flag: false  # the model is sharded after loading, once its vision tower has filled the feature cache

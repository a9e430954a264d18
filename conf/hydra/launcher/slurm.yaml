# One Slurm job for each cell: hydra/launcher=slurm. Needs the `slurm` extra.
defaults: [submitit_slurm]
gpus_per_node: 1
cpus_per_task: 4
mem_gb: 64
timeout_min: 720
# A job that is pre-empted or reaches its time limit is queued again, and carries on from its cache.
max_num_timeout: 10
additional_parameters:
  requeue: true

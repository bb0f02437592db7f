#!/bin/bash
# With the environment that holds vcog-train active:
#   sbatch --nodes 2 --gpus-per-node 8 "$(vcog configs slurm)" recipe=vcog output=runs/vcog
# Two minutes before the time limit the job saves and stops. Submitting it again resumes.
#SBATCH --job-name=vcog
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

machines=($(scontrol show hostnames "$SLURM_JOB_NODELIST"))

# The single quotes leave SLURM_NODEID to be read on each machine.
srun --kill-on-bad-exit=1 bash -c 'exec accelerate launch --machine_rank "$SLURM_NODEID" "$@"' launch \
    --config_file "$(vcog configs multi_node)" \
    --zero_stage "${ZERO_STAGE:-2}" \
    --num_machines "$SLURM_JOB_NUM_NODES" \
    --num_processes "$((SLURM_JOB_NUM_NODES * SLURM_GPUS_ON_NODE))" \
    --main_process_ip "${machines[0]}" \
    --main_process_port "${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}" \
    -m vcog_train train "$@"

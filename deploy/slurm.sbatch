#!/bin/bash
# Runs one orray command on a Ray cluster made of a SLURM job's nodes. See docs/cloud.md.
# Usage, with the virtual environment active: sbatch deploy/slurm.sbatch COMMAND [FLAG...]
#SBATCH --job-name=orray
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --time=24:00:00
#SBATCH --mem=0
# Whole nodes, because `ray symmetric-run` ends by stopping all of your Ray processes on each.
#SBATCH --exclusive
# A job that is preempted starts again, and the command resumes.
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Stop Ray's usage reports, and its questions to cloud metadata addresses.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off:
[ -e ~/ray_bootstrap_config.yaml ] || echo '{}' >~/ray_bootstrap_config.yaml

# The nodes find the token in the home folder that they share. It must stay out of the job's log.
ray get-auth-token --generate >/dev/null

address=$(hostname):6379 # This script runs on the first node.
srun --cpus-per-task="$SLURM_CPUS_ON_NODE" --kill-on-bad-exit \
    ray symmetric-run --address "$address" --min-nodes "$SLURM_JOB_NUM_NODES" --num-cpus "$SLURM_CPUS_ON_NODE" \
    -- env RAY_ADDRESS="$address" orray "$@"

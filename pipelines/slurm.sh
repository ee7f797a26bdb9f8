#!/bin/sh
# Sweeps an archive as a Slurm job array, then merges the shards. Not tested on a real Slurm cluster.
# usage: slurm.sh ARCHIVE RESULTS [SHARDS], with both on a file system that every node mounts.
set -eu
export ARCHIVE="$1" RESULTS="$2" SHARDS="${3:-16}"

# A task that is preempted resumes from its own directory when it is requeued.
array=$(sbatch --parsable --array="1-$SHARDS" --cpus-per-task=8 --mem=24G --requeue --wrap '
  exec histsweep sweep "$ARCHIVE" --shard "$SLURM_ARRAY_TASK_ID/$SHARDS" --jobs "$SLURM_CPUS_PER_TASK" \
    --out "$RESULTS/.shards/$SLURM_ARRAY_TASK_ID-of-$SHARDS"')

sbatch --dependency="afterok:${array%%;*}" --kill-on-invalid-dep=yes --wrap '
  exec histsweep merge "$RESULTS"/.shards/*-of-"$SHARDS" --out "$RESULTS"'

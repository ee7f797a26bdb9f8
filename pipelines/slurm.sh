#!/bin/sh
# Sweeps an archive as a Slurm job array, then merges the shards. Not tested on a real Slurm cluster.
# usage: [PIPELINE=FILE] slurm.sh ARCHIVE RESULTS [SHARDS], with all on a file system that every node mounts.
# It waits for the merge, and exits as one whole sweep would: by the pipeline file's fail_on, or with no such file,
# with 1 on a violation or a history that got no verdict.
set -eu
export ARCHIVE="$1" RESULTS="$2" SHARDS="${3:-16}"

# With --wait, sbatch exits with the highest code of its tasks, so a shard that fails ends this script.
# A task that is preempted resumes from its own directory when it is requeued.
# Exit 1 is a finding, which is left for the merge to judge.
sbatch --wait --array="1-$SHARDS" --cpus-per-task=8 --mem=24G --requeue --wrap '
  if [ -n "${PIPELINE:-}" ]; then set -- --pipeline "$PIPELINE"; else set -- --fail-on new,unknown,error; fi
  histsweep sweep "$ARCHIVE" --shard "$SLURM_ARRAY_TASK_ID/$SHARDS" --jobs "$SLURM_CPUS_PER_TASK" \
    "$@" --out "$RESULTS/.shards/$SLURM_ARRAY_TASK_ID-of-$SHARDS" || test $? = 1'

exec sbatch --wait --wrap '
  exec histsweep merge "$RESULTS"/.shards/*-of-"$SHARDS" --out "$RESULTS"'

#!/bin/sh
# Sweeps an archive as a Slurm job array, then merges the shards. Not tested on a real Slurm cluster.
# usage: [PIPELINE=FILE] slurm.sh ARCHIVE RESULTS [SHARDS], with all on a file system that every node mounts.
# The merge fails on a bug that the pipeline file does not know, or a history that got no verdict.
set -eu
export ARCHIVE="$1" RESULTS="$2" SHARDS="${3:-16}"

# A task that is preempted resumes from its own directory when it is requeued.
# Exit 1 is a finding, which is left for the merge to judge.
array=$(sbatch --parsable --array="1-$SHARDS" --cpus-per-task=8 --mem=24G --requeue --wrap '
  histsweep sweep "$ARCHIVE" --shard "$SLURM_ARRAY_TASK_ID/$SHARDS" --jobs "$SLURM_CPUS_PER_TASK" \
    ${PIPELINE:+--pipeline "$PIPELINE"} --out "$RESULTS/.shards/$SLURM_ARRAY_TASK_ID-of-$SHARDS" || test $? = 1')

sbatch --dependency="afterok:${array%%;*}" --kill-on-invalid-dep=yes --wrap '
  exec histsweep merge "$RESULTS"/.shards/*-of-"$SHARDS" --out "$RESULTS" --fail-on new,unknown,error'

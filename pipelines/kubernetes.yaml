# Sweeps an archive as an indexed Job. Not tested on a real Kubernetes cluster.
# Build the image from Containerfile, and name your own ReadWriteMany claim. When the Job is complete, run
#   histsweep merge /data/results/.shards/*-of-8 --out /data/results
# The merge is the gate. It fails on what the pipeline file's fail_on lists, as one whole sweep would.
apiVersion: batch/v1
kind: Job
metadata:
  name: histsweep
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  backoffLimit: 8
  template:
    spec:
      restartPolicy: Never
      # The image does not run as root. Give group 65532 write access to results/ on the volume once, beforehand.
      # Setting fsGroup would change the group of every file of the archive, at least once whatever the
      # fsGroupChangePolicy.
      securityContext: { runAsUser: 65532, runAsGroup: 65532 }
      containers:
        - name: sweep
          image: histsweep # as you have named it for your cluster
          command: [sh, -c]
          # Kubernetes counts from 0, and shards from 1. Exit 1 is a finding, which a retry would only find again.
          args:
            - >-
              shard=`expr $JOB_COMPLETION_INDEX + 1`;
              histsweep sweep /data/store --pipeline /data/nightly.toml
              --shard $shard/8 --out /data/results/.shards/$shard-of-8 &
              trap "kill $!; wait $!" TERM;
              wait $! || test $? = 1
          # The default jobs and memory budgets follow these limits.
          resources:
            limits: { cpu: "4", memory: 12Gi }
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: histories }

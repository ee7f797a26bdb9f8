# Sweeps an archive as an indexed Job. Not tested on a real Kubernetes cluster.
# Build the image from Containerfile, and name your own ReadWriteMany claim. When the Job is complete, run
#   histsweep merge /data/results/.shards/*-of-8 --out /data/results --fail-on new,unknown,error
# The pipeline file lists the known bugs. Leave fail_on out of it, or a shard with a finding is retried.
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
      # The image does not run as root, so its group must be able to write to the volume.
      securityContext: { fsGroup: 65532 }
      containers:
        - name: sweep
          image: histsweep # as you have named it for your cluster
          command: [sh, -c]
          # Kubernetes counts from 0, and shards from 1.
          args:
            - >-
              shard=`expr $JOB_COMPLETION_INDEX + 1`;
              exec histsweep sweep /data/store --pipeline /data/nightly.toml
              --shard $shard/8 --out /data/results/.shards/$shard-of-8
          # The default jobs and memory budgets follow these limits.
          resources:
            limits: { cpu: "4", memory: 12Gi }
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: histories }

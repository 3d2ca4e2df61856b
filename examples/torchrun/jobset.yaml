# Two pods that start together or not at all. Needs addons.jobset, and the team's fileSystem.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  failurePolicy:
    maxRestarts: 3
    rules:
      - name: interrupted
        onJobFailureReasons: [PodFailurePolicy]
        action: RestartJobSetAndIgnoreMaxRestarts
      - name: stopped # by the pool's maxRunTime, or for an image that cannot be pulled
        onJobFailureReasons: [DeadlineExceeded]
        action: FailJobSet
  replicatedJobs:
    - name: node
      template:
        spec:
          parallelism: 2
          completions: 2
          completionMode: Indexed
          # No pod can rejoin the others, so the loss of one restarts them all.
          backoffLimit: 0
          podFailurePolicy:
            rules:
              - action: FailJob
                onPodConditions: [{type: DisruptionTarget, status: "True"}]
          template:
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 60
              containers:
                - name: trainer
                  image: pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
                  command:
                    - torchrun
                    - --nnodes=2
                    - --nproc-per-node=1
                    - --node-rank=$(JOB_COMPLETION_INDEX)
                    - --master-addr=train-node-0-0.train
                    - --master-port=29500
                    - --rdzv-conf=timeout=1800 # the other node may still be pulling its image
                    - /code/train.py
                    - --checkpoint=/shared/train/checkpoint.pt
                    - --steps=20000
                  resources:
                    requests: {cpu: 4, memory: 16Gi}
                    limits: {nvidia.com/gpu: 1}
                  volumeMounts:
                    - {name: code, mountPath: /code}
                    - {name: shared, mountPath: /shared}
              volumes:
                - name: code
                  configMap: {name: train}
                - name: shared
                  persistentVolumeClaim: {claimName: shared}

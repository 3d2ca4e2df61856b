# A plain Job: no queue, toleration or selector. It gets the cheapest pool that can hold it.
apiVersion: batch/v1
kind: Job
metadata:
  name: hello-gpu
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: public.ecr.aws/amazonlinux/amazonlinux:2023
          command: [nvidia-smi]
          resources:
            limits:
              nvidia.com/gpu: 1

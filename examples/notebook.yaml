# A Jupyter server on one slice of a GPU. For one of your own, replace my-lab with your name.
#
#   kubectl apply -f examples/notebook.yaml
#   kubectl exec job/my-lab -- jupyter server list    # prints the address, with a new token
#   kubectl port-forward job/my-lab 8888
#   kubectl delete job my-lab                         # not `delete -f`, which takes the home too
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: my-lab-home
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
# A Job, because nothing starts it again once Jupyter has shut itself down.
apiVersion: batch/v1
kind: Job
metadata:
  name: my-lab
spec:
  activeDeadlineSeconds: 43200 # 12 hours, however busy it is
  ttlSecondsAfterFinished: 60 # then applying this file starts it again
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      securityContext: {fsGroup: 100, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: jupyter
          image: quay.io/jupyter/pytorch-notebook:cuda12-2026-07-20
          args:
            - start-notebook.py
            - --ServerApp.ip=127.0.0.1 # port-forward reaches it, and other pods do not
            - --MappingKernelManager.cull_idle_timeout=3600
            - --MappingKernelManager.cull_connected=True
            - --TerminalManager.cull_inactive_timeout=3600
            - --ServerApp.shutdown_no_activity_timeout=1800
          resources:
            requests: {cpu: 1250m, memory: 4608Mi} # six fit on a g4dn.2xlarge
            limits: {nvidia.com/gpu.shared: 1, memory: 6Gi}
          volumeMounts:
            - {name: home, mountPath: /home/jovyan}
      volumes:
        - name: home
          persistentVolumeClaim: {claimName: my-lab-home}

# A model server that scales with its load, one slice to a replica. Needs addons.metricsServer.
#
#   kubectl apply -f examples/service.yaml
#   kubectl port-forward service/norm 8000
#   curl localhost:8000 -d '[3, 4]'
apiVersion: apps/v1
kind: Deployment
metadata:
  name: norm
spec:
  selector:
    matchLabels: {app: norm}
  # At the team's limit, a surplus pod would wait for ever, and the rollout with it.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {app: norm}
    spec:
      containers:
        - name: server
          image: pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
          command:
            - python
            - -c
            - |
              import json, signal, sys, torch
              from wsgiref.simple_server import make_server

              def app(request, respond):
                  numbers = json.loads(request["wsgi.input"].read(int(request["CONTENT_LENGTH"])))
                  norm = torch.tensor(numbers, dtype=torch.float, device="cuda").norm().item()
                  respond("200 OK", [("Content-Type", "application/json")])
                  return [json.dumps(norm).encode()]

              signal.signal(signal.SIGTERM, lambda *_: sys.exit())
              make_server("", 8000, app).serve_forever()
          readinessProbe:
            tcpSocket: {port: 8000}
          resources:
            requests: {cpu: 1, memory: 4Gi}
            limits: {nvidia.com/gpu.shared: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: norm
spec:
  selector: {app: norm}
  ports:
    - port: 8000
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: norm
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: norm}
  minReplicas: 1
  maxReplicas: 4 # replicas beyond what the team can hold wait in its queue
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}

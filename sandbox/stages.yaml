# How simulated kubelets behave. docs/sandbox.md lists the annotations that steer them.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-boots}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
  delay:
    durationMilliseconds: 0
    durationFrom: {expressionFrom: '.metadata.annotations["sandbox.gpuyard.dev/boot"]'}
  next:
    statusTemplate: |
      phase: Running
      addresses: [{type: InternalIP, address: {{ NodeIP | Quote }}}]
      daemonEndpoints: {kubeletEndpoint: {Port: {{ NodePort }}}}
      conditions:
        - {type: Ready, status: "True", reason: KubeletReady, lastHeartbeatTime: {{ Now | Quote }}, lastTransitionTime: {{ Now | Quote }}}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-cannot-pull}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.startTime, operator: DoesNotExist}
      - {key: '.spec.containers.[].image | select(contains("no-such-image"))', operator: Exists}
  next:
    statusTemplate: |
      startTime: {{ Now | Quote }}
      containerStatuses:
      {{ range .spec.containers }}
        - name: {{ .name | Quote }}
          image: {{ .image | Quote }}
          ready: false
          restartCount: 0
          state: {waiting: {reason: ImagePullBackOff, message: "the image was not found"}}
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-starts}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Pending]}
      - {key: '.spec.containers.[].image | select(contains("no-such-image"))', operator: DoesNotExist}
  # kwok may play this again from a stale list, which would cancel the pod's end. The message, in
  # nanoseconds, makes that a change, whose event schedules the end anew.
  next:
    statusTemplate: |
      phase: Running
      startTime: {{ Now | Quote }}
      conditions:
        - {type: Ready, status: "True", lastTransitionTime: {{ Now | Quote }}, message: {{ Now | Quote }}}
      containerStatuses:
      {{ range .spec.containers }}
        - name: {{ .name | Quote }}
          image: {{ .image | Quote }}
          ready: true
          restartCount: 0
          state: {running: {startedAt: {{ Now | Quote }}}}
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-ends}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Running]}
      - {key: '.metadata.ownerReferences.[].kind', operator: In, values: [Job]}
  delay:
    durationMilliseconds: 10000
    durationFrom:
      expressionFrom: '.metadata.annotations["sandbox.gpuyard.dev/run-for"]'
  next:
    statusTemplate: |
      {{ $code := dig "annotations" "sandbox.gpuyard.dev/exit-code" "0" .metadata | int }}
      phase: {{ if $code }}Failed{{ else }}Succeeded{{ end }}
      conditions:
        - {type: Ready, status: "False", lastTransitionTime: {{ Now | Quote }}}
      containerStatuses:
      {{ range .status.containerStatuses }}
        - name: {{ .name | Quote }}
          image: {{ .image | Quote }}
          ready: false
          restartCount: 0
          state:
            terminated:
              exitCode: {{ $code }}
              reason: {{ if $code }}Error{{ else }}Completed{{ end }}
              startedAt: {{ .state.running.startedAt | Quote }}
              finishedAt: {{ Now | Quote }}
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-is-killed}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
      - {key: .status.phase, operator: In, values: [Pending, Running]}
  next:
    statusTemplate: |
      phase: Failed
      conditions:
        - {type: Ready, status: "False", lastTransitionTime: {{ Now | Quote }}}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-goes}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: '.metadata.deletionGracePeriodSeconds | select(. > 0)', operator: Exists}
      - {key: .status.phase, operator: In, values: [Succeeded, Failed]}
  next: {delete: true}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: volume-is-made}
spec:
  resourceRef: {apiGroup: v1, kind: PersistentVolumeClaim}
  selector:
    matchAnnotations: {volume.kubernetes.io/storage-provisioner: sandbox.gpuyard.dev/nothing}
    matchExpressions:
      - {key: .spec.volumeName, operator: DoesNotExist}
  steps:
    - apply:
        template: |
          apiVersion: v1
          kind: PersistentVolume
          metadata: {name: pvc-{{ .metadata.uid }}}
          spec:
            storageClassName: {{ .spec.storageClassName | Quote }}
            accessModes: {{ toJson .spec.accessModes }}
            capacity: {{ toJson .spec.resources.requests }}
            claimRef: {{ pick .metadata "name" "namespace" "uid" | toJson }}
            hostPath: {path: /nonexistent}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: ClusterLogs
metadata: {name: simulated}
spec:
  logs: [{logsFile: ../pod.log}]

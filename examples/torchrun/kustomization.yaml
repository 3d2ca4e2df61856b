# kubectl apply -k examples/torchrun
resources: [jobset.yaml]
configMapGenerator:
  - name: train
    files: [train.py]
    options: {disableNameSuffixHash: true}

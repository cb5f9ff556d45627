apiVersion: v1
kind: Namespace
metadata:
  name: veilcluster
  labels:
    pod-security.kubernetes.io/enforce: restricted

# Every pod here is a Ray node. They reach each other's Ray ports and the name server, and no more.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ray-only
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ podSelector: {} }]
      ports: [{ port: 6379 }, { port: 10000, endPort: 10999 }]
  egress:
    - to: [{ podSelector: {} }]
      ports: [{ port: 6379 }, { port: 10000, endPort: 10999 }]
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sites-to-coordinator
spec:
  podSelector:
    matchLabels: { app: coordinator }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8443 }]

# The coordinator and its Ray cluster. Parties run at their own sites. See docs/clusters.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: veilcluster
resources: [namespace.yaml, network-policy.yaml, ray.yaml, coordinator.yaml]
images:
  - name: veilcluster
    newName: registry.example.org/veilcluster
    newTag: 0.1.0

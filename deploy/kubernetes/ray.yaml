# The probes are spelt out, because those that KubeRay would add call Ray's dashboard.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
  annotations:
    # Without this KubeRay runs `ray start`, which asks three clouds' metadata services.
    ray.io/overwrite-container-cmd: "true"
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        automountServiceAccountToken: false
        securityContext:
          runAsNonRoot: true
          runAsUser: 10001
          fsGroup: 10001
          seccompProfile: { type: RuntimeDefault }
        volumes: [{ name: tmp, emptyDir: {} }]
        containers:
          - name: head
            image: veilcluster
            command: [veilcluster]
            args: [ray, head, "$(POD_IP):6379"]
            env:
              - name: POD_IP
                valueFrom:
                  fieldRef: { fieldPath: status.podIP }
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: { name: ray-token, key: token }
            ports: [{ name: gcs-server, containerPort: 6379 }]
            readinessProbe: { tcpSocket: { port: 10000 } }
            livenessProbe: { tcpSocket: { port: 10000 }, initialDelaySeconds: 120 }
            resources:
              limits: { cpu: "2", memory: 4Gi }
            volumeMounts: [{ name: tmp, mountPath: /tmp }]
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: { drop: [ALL] }
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 0
      maxReplicas: 100
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile: { type: RuntimeDefault }
          volumes: [{ name: tmp, emptyDir: {} }]
          containers:
            - name: worker
              image: veilcluster
              command: [veilcluster]
              args: [ray, worker, "ray-head-svc:6379"]
              env:
                - { name: RAY_AUTH_MODE, value: token } # for KubeRay's init container
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: { name: ray-token, key: token }
              readinessProbe: { tcpSocket: { port: 10000 } }
              livenessProbe: { tcpSocket: { port: 10000 }, initialDelaySeconds: 120 }
              resources:
                limits: { cpu: "2", memory: 4Gi }
              volumeMounts: [{ name: tmp, mountPath: /tmp }]
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }

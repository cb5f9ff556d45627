apiVersion: apps/v1
kind: Deployment
metadata:
  name: coordinator
spec:
  replicas: 1 # its mail is one SQLite file
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: coordinator }
  template:
    metadata:
      labels: { app: coordinator }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: shm, emptyDir: { medium: Memory } }
        - { name: keys, secret: { secretName: coordinator-keys, defaultMode: 0440 } }
        - { name: state, persistentVolumeClaim: { claimName: coordinator-state } }
      containers:
        - name: coordinator
          image: veilcluster
          command: [veilcluster]
          args: [coordinator, --listen, "0.0.0.0:8443", --ray, "ray-head-svc:6379"]
          env:
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: { name: ray-token, key: token }
          ports: [{ name: relay, containerPort: 8443 }]
          # Kubernetes' gRPC probe cannot show a certificate.
          readinessProbe: { tcpSocket: { port: relay } }
          resources:
            limits: { cpu: "2", memory: 4Gi }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: shm, mountPath: /dev/shm }
            - { name: keys, mountPath: /work/keys, readOnly: true }
            - { name: state, mountPath: /work/veilcluster-state }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: coordinator-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 50Gi }
---
# Plain TCP: nothing in between may open the TLS.
apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  type: LoadBalancer
  selector: { app: coordinator }
  ports: [{ name: relay, port: 443, targetPort: relay }]

# flowd as a native sidecar, which takes Kubernetes 1.29 or later. It starts
# before the app and stops after it.
#
#   kubectl create configmap shop-flows --from-file=flow.hcl
#   kubectl apply -f sidecar.yaml
#
# A StatefulSet gives each pod its own volume, and the same one after a restart.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop
spec:
  serviceName: shop
  replicas: 1
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7071"
    spec:
      # The app's time to stop, and then flowd's shutdown_timeout of 25 s.
      terminationGracePeriodSeconds: 60
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      initContainers:
        - name: flowd
          image: flowd:dev
          restartPolicy: Always
          args: [run, /etc/flowd, --data-dir, /var/lib/flowd/data, --watch] # A changed ConfigMap is reloaded.
          env:
            - { name: FLOWD_VAR_probes, value: ":7071" }
          ports:
            - { name: probes, containerPort: 7071 }
          # The app starts once this succeeds.
          startupProbe:
            httpGet: { path: /readyz, port: probes }
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: probes }
          livenessProbe:
            httpGet: { path: /healthz, port: probes }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 256Mi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: flows, mountPath: /etc/flowd, readOnly: true }
            - { name: messages, mountPath: /var/lib/flowd }
            - { name: tmp, mountPath: /tmp } # for plugins' sockets
      containers:
        - name: app
          image: shop:dev
          env:
            - { name: FLOWD_API, value: "127.0.0.1:7070" }
          ports:
            - { name: http, containerPort: 8080 }
      volumes:
        - name: flows
          configMap: { name: shop-flows }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: messages
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 2Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  clusterIP: None
  selector: { app: shop }
  ports:
    - { name: http, port: 8080 }

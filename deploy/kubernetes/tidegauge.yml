# Needs the secret `tidegauge` with the key `token`, and the image in a registry of yours.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tidegauge
data:
  tidegauge.yml: |
    alerts:
      alertmanagers: []  # such as [{url: "http://alertmanager-0.alertmanager:9093"}], one for each replica
---
apiVersion: v1
kind: Service
metadata:
  name: tidegauge
  labels: {app.kubernetes.io/name: tidegauge}
spec:
  selector: {app.kubernetes.io/name: tidegauge}
  # While it is not ready, senders get a 503 that says why, and Prometheus can still scrape its health.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 9476, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tidegauge
spec:
  serviceName: tidegauge
  # A second replica behind the same service would get half of each series' samples.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tidegauge}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tidegauge}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tidegauge
          image: tidegauge:latest
          imagePullPolicy: IfNotPresent
          # A folder inside the volume belongs to the daemon's user, so it can be made private.
          args:
            - run
            - --listen=0.0.0.0:9476
            - --config=/etc/tidegauge/tidegauge.yml
            - --state-dir=/var/lib/tidegauge/state
          env:
            - name: TIDEGAUGE_TOKEN
              valueFrom:
                secretKeyRef: {name: tidegauge, key: token}
          ports:
            - {name: http, containerPort: 9476}
          startupProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 10
          # The daemon sets its series limit from the memory limit.
          resources:
            requests: {cpu: 250m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/tidegauge}
            - {name: config, mountPath: /etc/tidegauge, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: tidegauge}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}

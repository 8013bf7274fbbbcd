# A cluster, in place of tidegauge.yml. Needs your Kafka, a storage class that many machines can mount, the secret
# `tidegauge` with the key `token`, and the image in a registry of yours.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tidegauge
data:
  tidegauge.yml: |
    cluster:
      brokers: [kafka:9092]
      partitions: 12
    alerts:
      alertmanagers: []  # such as [{url: "http://alertmanager-0.alertmanager:9093"}], one for each replica
      external_url: http://tidegauge:9476  # for links: where people reach the service
---
# For senders and people. Any node takes any request.
apiVersion: v1
kind: Service
metadata:
  name: tidegauge
  labels: {app.kubernetes.io/name: tidegauge}
spec:
  selector: {app.kubernetes.io/name: tidegauge}
  ports:
    - {name: http, port: 9476, targetPort: http}
---
# For Prometheus to find and scrape every node, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: tidegauge-nodes
  labels: {app.kubernetes.io/name: tidegauge}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: tidegauge}
  ports:
    - {name: http, port: 9476, targetPort: http}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tidegauge
spec:
  # Name a storageClassName with hard links, such as NFS, EFS or CephFS, that user 10001 can write to.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 30Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tidegauge
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tidegauge}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tidegauge
spec:
  replicas: 3
  # A node is ready before it has been given partitions, so let it take them before the next one stops.
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: tidegauge}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tidegauge}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tidegauge}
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
          # Each node sets its series limit from the memory limit. Leave room for the series of one that fails.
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
        - name: state
          persistentVolumeClaim: {claimName: tidegauge}
        - name: config
          configMap: {name: tidegauge}
        - name: tmp
          emptyDir: {}

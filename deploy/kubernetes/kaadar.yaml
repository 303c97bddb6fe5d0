# Needs the image kaadar-model and the Secrets kaadar-keys and kaadar-clients: docs/deploying.md

# Sensors connect here. A connection stays on one replica, and so does its stream.
apiVersion: v1
kind: Service
metadata:
  name: kaadar-frames
spec:
  type: LoadBalancer
  selector: {app: kaadar}
  ports:
    - {name: frames, port: 5555}
---
# Subscribers need every replica, by name: kaadar-0.kaadar, kaadar-1.kaadar, ...
apiVersion: v1
kind: Service
metadata:
  name: kaadar
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # so that subscribers arrive before the first frames do
  selector: {app: kaadar}
  ports:
    - {name: decisions, port: 5556}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kaadar
spec:
  replicas: 2
  serviceName: kaadar
  updateStrategy: {type: RollingUpdate}
  minReadySeconds: 5
  selector:
    matchLabels: {app: kaadar}
  template:
    metadata:
      labels: {app: kaadar}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kaadar
          image: kaadar-model:1  # holds the model, since a ConfigMap takes only 1 MiB
          imagePullPolicy: IfNotPresent
          ports:
            - {name: frames, containerPort: 5555}
            - {name: decisions, containerPort: 5556}
          env:
            - {name: KAADAR_KEY, value: /keys/server.key_secret}
            - {name: KAADAR_ALLOW, value: /clients}
            # The probes are a client like any other.
            - {name: KAADAR_CLIENT_KEY, value: /keys/probe.key_secret}
            - {name: KAADAR_SERVER_KEY, value: /keys/server.key}
          readinessProbe:
            exec: {command: [kaadar, status]}
            initialDelaySeconds: 3
            periodSeconds: 10
            timeoutSeconds: 8
          livenessProbe:
            exec: {command: [kaadar, status]}
            initialDelaySeconds: 10
            periodSeconds: 30
            timeoutSeconds: 8
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: clients, mountPath: /clients, readOnly: true}
      volumes:
        - name: keys
          secret: {secretName: kaadar-keys, defaultMode: 288}  # 0440
        - name: clients
          secret: {secretName: kaadar-clients}

# Two servers that follow a registry in a bucket. Name your own image and bucket below, and make the secret:
#
#   kubectl create secret generic gaggle --from-literal GAGGLE_SERVE_TOKEN=… \
#     --from-literal AWS_ACCESS_KEY_ID=… --from-literal AWS_SECRET_ACCESS_KEY=…
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gaggle
spec:
  replicas: 2
  selector:
    matchLabels: {app: gaggle}
  template:
    metadata:
      labels: {app: gaggle}
    spec:
      terminationGracePeriodSeconds: 70 # a request in flight may take twice --timeout
      automountServiceAccountToken: false
      enableServiceLinks: false # or the Service's name would add GAGGLE_… variables
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gaggle
          image: gaggle
          args: [serve, --model-dir, "s3://bucket/models", --addr, ":8000", --json]
          envFrom:
            - secretRef: {name: gaggle}
          ports:
            - {name: http, containerPort: 8000}
          resources: # the threads and the collector follow the limits
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          startupProbe: # nothing is answered until the live models have been fetched and loaded
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop: # so that the Service stops sending requests before the server stops taking them
              sleep: {seconds: 5}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
      volumes:
        - name: cache # it outlasts a restart of the container, but not the pod
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: gaggle
spec:
  selector: {app: gaggle}
  ports:
    - {name: http, port: 80, targetPort: http}

# Trains on four pods. See docs/reference/clusters.md.
# It needs a secret named gaggle, and a claim named runs that all the pods can mount.
apiVersion: v1
kind: Service
metadata:
  name: ranks
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 100
  template:
    spec:
      subdomain: ranks
      restartPolicy: OnFailure
      terminationGracePeriodSeconds: 120
      volumes:
        - { name: runs, persistentVolumeClaim: { claimName: runs } }
        - { name: cache, emptyDir: {} } # which outlasts a container's restart
      containers:
        - name: rank
          image: IMAGE # any that holds the gaggle binary
          command: [gaggle, train]
          args: [--model, resnet50, --data, "https://example.com/shards/index.json", --epochs, "90",
                 --out, /runs/trained]
          resources: # a pod that exceeds its requests may be evicted with no time to save
            requests: { cpu: "8", memory: 8Gi, ephemeral-storage: 36Gi } # the cache holds up to 32 GiB of shards
          volumeMounts: [{ name: runs, mountPath: /runs }, { name: cache, mountPath: /cache }]
          env:
            - { name: GAGGLE_CACHE, value: /cache }
            - { name: WORLD_SIZE, value: "4" }
            - { name: MASTER_ADDR, value: train-0.ranks }
            - { name: MASTER_PORT, value: "29500" }
            - name: GAGGLE_TOKEN
              valueFrom: { secretKeyRef: { name: gaggle, key: token } }

# The calculator example on a cluster: Redis, a learner and its standby, and four actors.
#
#   kubectl create secret generic headrace --from-literal=password="$(openssl rand -hex 16)"
#   kubectl apply -f examples/fleet/kubernetes.yaml
#
# First push the image of the Dockerfile beside this file, and name it in both Jobs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: headrace
data:
  run.yaml: |
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    run: /runs/calculator
    store: redis://headrace-redis
    env: {name: calculator, max_turns: 2}
    rollout: {max_tokens: 56, max_length: 320, temperature: 0.7}
    learn: {steps: 100, lr: 4.0e-4, max_disk: 1GB}
---
# Both learners mount it, so it needs a storage class that is shared and has file locks.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: headrace-runs
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: headrace-redis
spec:
  selector: {app: headrace-redis}
  ports:
    - port: 6379
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: headrace-redis
spec:
  serviceName: headrace-redis
  replicas: 1
  selector:
    matchLabels: {app: headrace-redis}
  template:
    metadata:
      labels: {app: headrace-redis}
    spec:
      containers:
        - name: redis
          image: redis:7
          args: [--appendonly, "yes", --appendfsync, always, --requirepass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: headrace, key: password}
          resources:
            requests: {cpu: 500m, memory: 3Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
# Whichever pod comes second stands by. Both end with 0 when the run is finished.
apiVersion: batch/v1
kind: Job
metadata:
  name: headrace-learner
spec:
  parallelism: 2
  backoffLimit: 100
  template:
    metadata:
      labels: {app: headrace-learner}
    spec:
      restartPolicy: OnFailure
      securityContext: {fsGroup: 1000}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: headrace-learner}
      containers:
        - name: learner
          image: headrace
          command: [mpirun, -n, "2", --oversubscribe, --bind-to, none, headrace, learner]
          args: [/config/run.yaml]
          env:
            - name: HEADRACE_STORE_PASSWORD
              valueFrom:
                secretKeyRef: {name: headrace, key: password}
          resources:
            limits: {cpu: "4", memory: 6Gi}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: runs, mountPath: /runs}
            - {name: home, mountPath: /home/headrace}
      volumes:
        - name: config
          configMap: {name: headrace}
        - name: runs
          persistentVolumeClaim: {claimName: headrace-runs}
        - name: home
          emptyDir: {}
---
# `parallelism` may be changed during the run.
apiVersion: batch/v1
kind: Job
metadata:
  name: headrace-actor
spec:
  parallelism: 4
  backoffLimit: 100
  template:
    spec:
      restartPolicy: OnFailure
      securityContext: {fsGroup: 1000}
      containers:
        - name: actor
          image: headrace
          command: [headrace, actor]
          args: [/config/run.yaml]
          env:
            - name: HEADRACE_STORE_PASSWORD
              valueFrom:
                secretKeyRef: {name: headrace, key: password}
          resources:
            limits: {cpu: "2", memory: 3Gi}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: home, mountPath: /home/headrace}
      volumes:
        - name: config
          configMap: {name: headrace}
        # It has the model and the spool, which so outlast a restart of the container.
        - name: home
          emptyDir: {}

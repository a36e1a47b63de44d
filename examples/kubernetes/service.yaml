# The example service with opscope's two sidecars. docs/deploying.md explains it.
# It needs Kubernetes 1.29 or later.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: opscope-service
spec:
  replicas: 2
  selector:
    matchLabels: {app: opscope-service}
  template:
    metadata:
      labels: {app: opscope-service}
    spec:
      # One budget for the preStop hook, the service's 20 s to finish, and the last upload.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      securityContext:
        # Recordings are private to their user, so every container must run as the same one.
        runAsUser: 10001
        runAsGroup: 10001
        runAsNonRoot: true
        fsGroup: 10001
        # Otherwise each start of a pod may change the owner of every file in the store.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}

      # `restartPolicy: Always` makes these sidecars. They stop after the service, the last one
      # first. They have no probes, so that the service never waits for one to answer.
      initContainers:
        - name: metrics
          image: &image opscope-service:example
          restartPolicy: Always
          command: [opscope, metrics, /recordings/service]
          args: [--host=0.0.0.0, --port=9464, --operators=20, --classes]
          ports:
            - {name: opscope-metrics, containerPort: 9464}
          volumeMounts:
            - {name: recordings, mountPath: /recordings, readOnly: true}
          resources:
            requests: {cpu: 10m, memory: 96Mi}
            limits: {memory: 192Mi}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}

        - name: ship
          image: *image
          restartPolicy: Always
          command: [opscope, ship, /recordings/service]
          args: [--to=/store/tables, --spool=/spool/service]
          volumeMounts:
            - {name: recordings, mountPath: /recordings, readOnly: true}
            - {name: spool, mountPath: /spool}
            - {name: store, mountPath: /store}
          resources:
            # No limit on CPU: while it is throttled, a ring could wrap.
            requests: {cpu: 50m, memory: 200Mi, ephemeral-storage: 320Mi}
            limits: {memory: 384Mi}
          securityContext: *restricted

      containers:
        - name: service
          image: *image
          command: [gunicorn, --config=/app/gunicorn.conf.py]
          args: ["--bind=0.0.0.0:8000", --graceful-timeout=20]
          env:
            - {name: MODEL, value: /models/model.onnx}
            - {name: OPSCOPE_DIRECTORY, value: /recordings/service}
            - {name: XDG_CACHE_HOME, value: /tmp/cache}
            - {name: ORT_DISABLE_TELEMETRY, value: "1"}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /inputs, port: http}
          lifecycle:
            preStop:
              exec:
                # Requests still arrive for a moment after a pod begins to stop, so it waits first.
                # The name has the time, because the hook also runs when a probe restarts a container.
                command:
                  - sh
                  - -c
                  - >-
                    sleep 5;
                    saves=/store/saves/`date -u +%F`;
                    mkdir -p "$saves" &&
                    timeout 20 opscope save "$OPSCOPE_DIRECTORY"
                    -o "$saves/$HOSTNAME-`date -u +%H%M%S`.opscope-save"
          volumeMounts:
            - {name: recordings, mountPath: /recordings}
            - {name: store, mountPath: /store}
            - {name: tmp, mountPath: /tmp}
          resources:
            # The recordings and the preStop hook count against this container's memory.
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext: *restricted

      volumes:
        # opscope takes at most a quarter of this.
        - name: recordings
          emptyDir: {medium: Memory, sizeLimit: 256Mi}
        # On the node's disk. It outlives a restart of the sidecar, but not the pod.
        # It has no sizeLimit, since `ship` bounds it, and passing one would evict the pod.
        - name: spool
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        - name: store
          persistentVolumeClaim: {claimName: opscope-store}
---
apiVersion: v1
kind: Service
metadata:
  name: opscope-service
spec:
  selector: {app: opscope-service}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# All pods write here, so it needs a storage class that several nodes can mount.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: opscope-store
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 50Gi}

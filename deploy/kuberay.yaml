# A Ray cluster for gdsweep, for KubeRay 1.6 or newer. It needs your image's name below, and a
# secret named gdsweep-ray. See docs/deployment.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: gdsweep
spec:
  rayVersion: "2.61.0"
  # This puts the token into every container of Ray's, the autoscaler's included.
  authOptions: {mode: token, secretName: gdsweep-ray}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 60
    securityContext: &container-security
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      dashboard-host: "0.0.0.0"
      num-cpus: "0" # the head runs the sweeps' drivers, and the workers train
      object-store-memory: "1000000000"
    template:
      spec:
        automountServiceAccountToken: true # the autoscaler adds and removes workers with it
        terminationGracePeriodSeconds: 40 # a node takes up to 30 s to drain
        securityContext: &pod-security
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray-head
            image: &image registry.example.org/gdsweep:0.1.0
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            resources:
              requests: {cpu: "2", memory: 6Gi}
              limits: {cpu: "2", memory: 6Gi}
            securityContext: *container-security
            # KubeRay's own probes may call wget, which the image lacks.
            readinessProbe: &probe
              httpGet: {path: /api/healthz, port: 52365}
              initialDelaySeconds: 10
              periodSeconds: 5
              timeoutSeconds: 5
              failureThreshold: 24
            livenessProbe: *probe
  workerGroupSpecs:
    - groupName: workers
      replicas: 0
      minReplicas: 0
      maxReplicas: 64
      rayStartParams:
        object-store-memory: "1000000000"
      template:
        spec:
          automountServiceAccountToken: false
          terminationGracePeriodSeconds: 40
          securityContext: *pod-security
          containers:
            - name: ray-worker
              image: *image
              resources: # KubeRay gives Ray as many cores as the limit
                requests: {cpu: "4", memory: 4Gi}
                limits: {cpu: "4", memory: 4Gi}
              securityContext: *container-security
              readinessProbe: *probe
              livenessProbe: *probe

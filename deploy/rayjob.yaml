# Pretraining on Kubernetes, with KubeRay 1.6 or later. See docs/cloud.md.
# Change the image, the bucket, and the service account that may read and write it.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: orray-pretrain
spec:
  entrypoint: >-
    python -m orray pretrain --recipe tof-frames --data s3://bucket/data --out s3://bucket/run
    --device cuda --workers 8 --min-workers 4
  backoffLimit: 3  # If the head is lost, a new cluster resumes the run.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}  # It directs the job, and takes none of its work.
      template:
        spec:
          serviceAccountName: orray
          containers:
            - name: head
              image: &image registry.example.com/orray:0.1.0  # Built from deploy/Dockerfile.
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: orray
            terminationGracePeriodSeconds: 110
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                env:
                  # Ray drains an evicted pod for this long, in which training writes a checkpoint.
                  - {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "100"}
                  - {name: ORRAY_CACHE_DIR, value: /cache}
                resources:
                  requests: {cpu: "24", memory: 128Gi, nvidia.com/gpu: "4"}
                  limits: {cpu: "24", memory: 128Gi, nvidia.com/gpu: "4"}
                volumeMounts:
                  - {name: shared-memory, mountPath: /dev/shm}
                  - {name: shards, mountPath: /cache}
            volumes:
              - name: shared-memory  # For Ray's object store and NCCL.
                emptyDir: {medium: Memory}
              - name: shards  # Copies of recordings, which go with the pod.
                emptyDir: {sizeLimit: 60Gi}

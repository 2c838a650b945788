# A run on Kubernetes, with the KubeRay operator: `kubectl apply -f examples/rayjob.yaml`.
# Build the Dockerfile and push it as the image below. The secret `w2v` holds AWS_ACCESS_KEY_ID,
# AWS_SECRET_ACCESS_KEY, AWS_REGION and MLFLOW_TRACKING_URI.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: w2v-wikipedia
spec:
  # The head pod's disk ends with the job, so the results are those that MLflow holds.
  entrypoint: >-
    w2v-train corpus=wikipedia_en train.workers=4 train.threads=16
    run.storage=s3://BUCKET/w2v run.dir=/home/w2v/runs/wikipedia ray.wait_seconds=1200
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # the head runs the driver, and trains nothing
      template:
        spec:
          containers:
            - name: head
              image: REGISTRY/w2v
              envFrom:
                - secretRef:
                    name: w2v
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: trainers
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: REGISTRY/w2v
                envFrom:
                  - secretRef:
                      name: w2v
                resources:
                  limits: {cpu: "16", memory: 32Gi}

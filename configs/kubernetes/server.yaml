# `rowmill serve`, following what runs named `penguins` push to the volume. It needs a secret `rowmill-server` with a
# `token`, and does not start if that is empty. Where something else guards the port, drop the `env` and add
# `--no-token` to `args`.
apiVersion: v1
kind: Service
metadata:
  name: rowmill-server
spec:
  selector:
    app: rowmill-server
  ports:
    - name: http
      port: 8501
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rowmill-server
spec:
  replicas: 2
  selector:
    matchLabels:
      app: rowmill-server
  template:
    metadata:
      labels:
        app: rowmill-server
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: registry.example.com/rowmill:0.2.0
          args: [serve, /mnt/rowmill/runs/penguins/serving, --host=0.0.0.0]
          env:
            - name: ROWMILL_SERVE_TOKEN
              valueFrom:
                secretKeyRef: {name: rowmill-server, key: token}
          ports:
            - containerPort: 8501
          readinessProbe:
            httpGet: {path: /health, port: 8501}
          lifecycle:
            preStop: # The Service goes on sending requests for a moment.
              exec: {command: [sleep, "3"]}
          resources:
            requests: {cpu: "1", memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: runs, mountPath: /mnt/rowmill, readOnly: true}
      volumes:
        - name: runs
          persistentVolumeClaim: {claimName: rowmill}

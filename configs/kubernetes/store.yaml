# ML Metadata's database: one MariaDB server, reached as `rowmill-metadata`. It needs the secret of that name.
apiVersion: v1
kind: Service
metadata:
  name: rowmill-metadata
spec:
  selector:
    app: rowmill-metadata
  ports:
    - name: tcp-mysql
      port: 3306
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rowmill-metadata
spec:
  serviceName: rowmill-metadata
  replicas: 1
  selector:
    matchLabels:
      app: rowmill-metadata
  template:
    metadata:
      labels:
        app: rowmill-metadata
      annotations:
        # Kubeflow's pipeline pods have no Istio sidecar, and one here would turn them away.
        sidecar.istio.io/inject: "false"
    spec:
      securityContext: # 999 is the image's own user, mysql.
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mariadb
          image: mariadb:10.11
          args: [--max-allowed-packet=256M]
          env:
            - {name: MARIADB_DATABASE, value: rowmill}
            - {name: MARIADB_USER, value: rowmill}
            - {name: MARIADB_RANDOM_ROOT_PASSWORD, value: "1"}
            - name: MARIADB_PASSWORD
              valueFrom:
                secretKeyRef: {name: rowmill-metadata, key: password}
          ports:
            - containerPort: 3306
          readinessProbe:
            tcpSocket: {port: 3306}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/mysql}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi

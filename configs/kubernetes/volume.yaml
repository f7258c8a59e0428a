# The volume that holds the data and the runs. Pods on any node mount it, so its class must offer ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: rowmill
spec:
  accessModes: [ReadWriteMany]
  # storageClassName: nfs
  resources:
    requests:
      storage: 100Gi

# bpfpmu on every node. It needs no API access, no host namespace and no runtime socket.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: bpfpmu
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: bpfpmu
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bpfpmu
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9753"
    spec:
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: bpfpmu
          # Built from packaging/Containerfile. Put your registry's name here.
          image: localhost/bpfpmu:latest
          imagePullPolicy: IfNotPresent
          args: [serve, --listen, ":9753", --host-root, /host]
          ports:
            - {name: metrics, containerPort: 9753}
          readinessProbe:
            httpGet: {path: /healthz, port: 9753}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            # The kernel's tables count against this too, and grow with the number of CPUs.
            limits: {memory: 512Mi}
          securityContext:
            # Added capabilities reach only user 0.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # Add SYS_ADMIN where kernel.perf_event_paranoid is above 2, as on Debian and Ubuntu.
              add: [BPF, PERFMON]
          volumeMounts:
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: pods, mountPath: /host/var/log/pods, readOnly: true}
            - {name: containers, mountPath: /host/var/log/containers, readOnly: true}
            - {name: run, mountPath: /run/bpfpmu}
      volumes:
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        # Pods and containers are named from the file names in these two.
        - {name: pods, hostPath: {path: /var/log/pods, type: Directory}}
        - {name: containers, hostPath: {path: /var/log/containers, type: Directory}}
        - {name: run, emptyDir: {}}

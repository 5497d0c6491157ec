# Apply this to Gardener, not to the controller's cluster. It holds every call that the runtime
# controller makes there. Replace `ci` with your project.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podrunner-runtime
  namespace: garden-ci
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podrunner-runtime
  namespace: garden-ci
rules:
  - apiGroups: [core.gardener.cloud]
    resources: [shoots]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podrunner-runtime
  namespace: garden-ci
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podrunner-runtime}
subjects:
  - {kind: ServiceAccount, name: podrunner-runtime, namespace: garden-ci}

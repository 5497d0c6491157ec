# What Gardener's API server does to Shoots: it fills in defaults, and refuses what it would not take.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shoots.core.gardener.cloud
spec:
  group: core.gardener.cloud
  names: {kind: Shoot, plural: shoots}
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [region, provider, kubernetes, cloudProfile]
              properties:
                region: {type: string}
                cloudProfile: {type: object, x-kubernetes-preserve-unknown-fields: true}
                kubernetes: {type: object, x-kubernetes-preserve-unknown-fields: true}
                provider:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    workers:
                      type: array
                      minItems: 1
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          maximum: {type: integer, maximum: 1000}
                          maxSurge: {x-kubernetes-int-or-string: true, default: 1}
                          updateStrategy: {type: string, default: AutoRollingUpdate}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gardener
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [core.gardener.cloud], apiVersions: [v1beta1], resources: [shoots], operations: [CREATE, UPDATE, DELETE]}
  variables:
    - {name: updating, expression: "request.operation == 'UPDATE'"}
    - {name: workers, expression: "object == null ? [] : object.spec.provider.?workers.orValue([])"}
    - {name: version, expression: "object == null ? '1.34.1' : object.spec.kubernetes.?version.orValue('1.34.1')"}
    # What every cloud profile offers.
    - {name: versions, expression: "['1.33.4', '1.34.1', '1.34.5']"}
    - {name: machineTypes, expression: "['m6i.large', 'c6i.4xlarge']"}
    - name: images
      expression: "{'gardenlinux': ['1.0.0', '1.5.0', '2.0.0', '3.0.0'], 'suse': ['1.0.0'], 'ubuntu': ['22.4.0']}"
    - {name: before, expression: "oldObject.spec.provider.?infrastructureConfig.?networks.?zones.orValue([])"}
    - {name: after, expression: "object.spec.provider.?infrastructureConfig.?networks.?zones.orValue([])"}
  validations:
    - message: deletion is not confirmed
      reason: Forbidden
      expression: >-
        request.operation != 'DELETE' ||
        oldObject.metadata.?annotations[?'confirmation.gardener.cloud/deletion'].orValue('') == 'true'
    # Gardener first completes versions and images, and answers 403 if it cannot. Here no short version can be completed.
    - message: the cloud profile cannot complete that minor version
      reason: Forbidden
      expression: "size(variables.version.split('.')) == 3"
    - message: the cloud profile lacks that machine image
      reason: Forbidden
      expression: "variables.workers.all(w, w.machine.image.name in variables.images)"
    - message: the cloud profile cannot complete that image version
      reason: Forbidden
      expression: "variables.workers.all(w, size(w.machine.image.?version.orValue('1.0.0').split('.')) == 3)"
    # The rest is 422.
    - message: cloudProfileName is not allowed
      expression: "object == null || !has(object.spec.cloudProfileName)"
    - message: region, provider type and the pod and service networks are immutable
      expression: >-
        !variables.updating ||
        object.spec.region == oldObject.spec.region && object.spec.provider.type == oldObject.spec.provider.type &&
        ['type', 'pods', 'services'].all(key, object.spec.networking[key] == oldObject.spec.networking[key])
    - message: a worker's zones are immutable
      expression: >-
        !variables.updating ||
        object.spec.provider.workers.all(now, oldObject.spec.provider.workers.all(was,
          now.name != was.name || now.?zones.orValue([]) == was.?zones.orValue([])))
    - message: the infrastructure's zones can only be appended to
      expression: >-
        !variables.updating ||
        size(variables.after) >= size(variables.before) && variables.before.all(i, zone, zone == variables.after[i])
    - message: the cloud profile lacks that Kubernetes version
      expression: "variables.version in variables.versions"
    - message: the cloud profile lacks that machine type
      expression: "variables.workers.all(w, w.machine.type in variables.machineTypes)"
    - message: the cloud profile lacks that image version
      expression: >-
        variables.workers.all(w, !has(w.machine.image.version) || w.machine.image.version in variables.images[w.machine.image.name])
    - message: the Kubernetes version cannot be lowered
      expression: >-
        !variables.updating ||
        variables.versions.indexOf(variables.version) >= variables.versions.indexOf(oldObject.spec.kubernetes.version)
    - message: secretBindingName is not allowed from Kubernetes 1.34 on
      expression: "object == null || !has(object.spec.secretBindingName) || variables.version.startsWith('1.33.')"
    - message: a Shoot with workers needs a networking type
      expression: "size(variables.workers) == 0 || object.spec.networking.?type.orValue('') != ''"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gardener
spec:
  policyName: gardener
  validationActions: [Deny]

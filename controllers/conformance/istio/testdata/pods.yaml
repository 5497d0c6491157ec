# Pods as their owners make them, by name.
sidecar:
  spec:
    initContainers: [{name: migrate, image: app}]
    containers:
      - name: app
        image: app
        ports: [{name: http, containerPort: 8080}]
        readinessProbe: {httpGet: {path: /ready, port: http}}
native:
  metadata:
    annotations: {sidecar.istio.io/nativeSidecar: "true"}
  spec:
    containers: [{name: app, image: app}]
own-container:
  spec:
    containers:
      - {name: app, image: app}
      - {name: istio-proxy, image: auto, resources: {requests: {cpu: 300m}}}
native-own-container:
  metadata:
    annotations: {sidecar.istio.io/nativeSidecar: "true"}
  spec:
    containers:
      - {name: app, image: app}
      - {name: istio-proxy, image: auto, resources: {limits: {memory: 2Gi}}}
own-init-container:
  spec:
    initContainers: [{name: istio-init, image: auto, resources: {requests: {cpu: 20m}}}]
    containers: [{name: app, image: app}]
gateway:
  metadata:
    annotations: {inject.istio.io/templates: gateway}
  spec:
    containers:
      - {name: istio-proxy, image: auto, resources: {requests: {cpu: 500m, memory: 256Mi}, limits: {cpu: "4"}}}
gateway-without-resources:
  metadata:
    annotations: {inject.istio.io/templates: gateway}
  spec:
    containers: [{name: istio-proxy, image: auto}]
image-type:
  metadata:
    annotations: {sidecar.istio.io/proxyImageType: distroless}
  spec:
    containers: [{name: app, image: app}]
request-annotations:
  metadata:
    annotations: {sidecar.istio.io/proxyCPU: 250m, sidecar.istio.io/proxyMemory: 64Mi}
  spec:
    containers: [{name: app, image: app}]
limit-annotation:
  metadata:
    annotations: {sidecar.istio.io/proxyMemoryLimit: 512Mi}
  spec:
    containers: [{name: app, image: app}]
metrics:
  metadata:
    annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
  spec:
    containers: [{name: app, image: app}]

apiVersion: v2
name: podrunner
description: Podrunner, a GitLab Runner for Kubernetes
type: application
version: 0.2.0

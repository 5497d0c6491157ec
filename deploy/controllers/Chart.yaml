apiVersion: v2
name: podrunner-controllers
description: Controllers that make and patch the clusters that CI runs on, without breaking jobs
type: application
version: 0.1.0

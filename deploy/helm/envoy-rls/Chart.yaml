apiVersion: v2
name: envoy-rls
description: Exact rate limits for Envoy and Istio
type: application
version: 0.1.0
appVersion: dev

apiVersion: workspace.jupyter.org/v1alpha1
kind: WorkspaceTemplate
metadata: {name: jupyter-cpu, namespace: jupyter-k8s-system}
spec:
  displayName: JupyterLab (CPU)
  defaultImage: public.ecr.aws/sagemaker/sagemaker-distribution:latest-cpu
  allowCustomImages: true
  defaultNodeSelector: {workload: spaces}
  defaultReadinessProbe:
    httpGet: {path: /api, port: 8888}
  defaultIdleShutdown:
    enabled: true
    idleTimeoutInMinutes: 240
    detection: {httpGet: {path: /api/idle, port: 8888}}
  defaultResources:
    requests: {cpu: "2", memory: 8Gi}
    limits: {cpu: "2", memory: 8Gi}
  resourceBounds:
    resources:
      cpu: {min: 500m, max: "48"}
      memory: {min: 1Gi, max: 180Gi}
  primaryStorage: {defaultSize: 5Gi, defaultStorageClassName: spaces-ebs, defaultMountPath: /home/jovyan}
  defaultAccessStrategy: {name: hyperpod-access-strategy, namespace: jupyter-k8s-system}
---
# Remote access: the pod gets containers that neither the template nor a dry run shows.
apiVersion: workspace.jupyter.org/v1alpha1
kind: WorkspaceAccessStrategy
metadata: {name: hyperpod-access-strategy, namespace: jupyter-k8s-system}
spec:
  displayName: Remote access
  accessResourceTemplates: []
  deploymentModifications:
    podModifications:
      initContainers:
        - name: remote-access-setup
          image: example.test/ssm-agent:1
      additionalContainers:
        - name: ssm-agent-sidecar
          image: example.test/ssm-agent:1
          resources:
            requests: {cpu: 100m, memory: 1Gi}
            limits: {cpu: 500m, memory: 1Gi}
          readinessProbe:
            exec: {command: [test, -f, /tmp/registered]}

{{- /*
The claim for the Deployment's journal and demand log. Where Helm can see the cluster, a claim that would stay Pending is refused.
In `helm template`, and so in Argo CD, every lookup is empty: the claim is then made as the values say, and `doctor` checks it.
*/}}
{{- with include "spaces-canary.claim" . }}
{{- $persistence := $.Values.persistence }}
{{- $listing := lookup "v1" "PersistentVolumeClaim" $.Release.Namespace "" }}
{{- $found := lookup "v1" "PersistentVolumeClaim" $.Release.Namespace . }}
{{- $owner := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found }}
{{- if $persistence.existingClaim }}
  {{- if and $listing (not $found) }}
    {{- fail (printf "persistence.existingClaim: there is no claim %s in the namespace %s" . $.Release.Namespace) }}
  {{- end }}
{{- /* One that a release of another name left behind is used as it is. */}}
{{- else if or (not $found) (eq $owner $.Release.Name) }}
{{- $class := $persistence.storageClass }}
{{- $has := dig "spec" "storageClassName" "" $found }}
{{- if and $has $class (ne $has $class) }}
  {{- fail (printf "persistence.storageClass: the claim %s has the StorageClass %s, which cannot change. Keep that, or delete the claim and its data first" . $has) }}
{{- else if $has }}
  {{- $class = $has }}
{{- else if and $listing (ne (dig "status" "phase" "" $found) "Bound") }}
  {{- $class = include "spaces-canary.storageClass" $ }}
{{- end }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: spaces-canary
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "spaces-canary.labels" $ | nindent 4 }}
  {{- if $persistence.keep }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  {{- end }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $class }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $persistence.size }}}
{{- end }}
{{- end }}

{{/* What follows from `persistence`. */}}

{{/* The name of the claim for the journal, if it is kept. */}}
{{- define "spaces-canary.claim" -}}
{{- if and (include "spaces-canary.hasDeployment" .) (ne (toString .Values.persistence.enabled) "false") -}}
  {{- .Values.persistence.existingClaim | default "spaces-canary" -}}
{{- end -}}
{{- end }}

{{/* The rest of the volume is for the logs beside the journal, traces, and the copy that trimming makes. */}}
{{- define "spaces-canary.journalMaxSize" -}}
{{- if .Values.config.journal_max_size -}}
  {{- .Values.config.journal_max_size -}}
{{- else if include "spaces-canary.claim" . -}}
  {{- $size := .Values.persistence.size -}}
  {{- div (mul (regexFind "[0-9]+" $size | atoi) (ternary 1024 1 (hasSuffix "Gi" $size))) 4 }}Mi
{{- end -}}
{{- end }}

{{/* The class that is named, or else the cluster's default one, or else that of the Spaces. It fails unless one can make a volume. */}}
{{- define "spaces-canary.storageClass" -}}
{{- $usable := list -}}
{{- $defaults := list -}}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items -}}
  {{- /* Every EKS cluster has gp2, with or without the driver that it needs. */ -}}
  {{- $lacksDriver := and (eq .provisioner "kubernetes.io/aws-ebs") (not (lookup "storage.k8s.io/v1" "CSIDriver" "" "ebs.csi.aws.com")) -}}
  {{- if not (or $lacksDriver (eq .provisioner "kubernetes.io/no-provisioner")) -}}
    {{- $usable = append $usable .metadata.name -}}
    {{- if eq (dig "annotations" "storageclass.kubernetes.io/is-default-class" "" .metadata) "true" -}}
      {{- $defaults = append $defaults (print .metadata.creationTimestamp "/" .metadata.name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- /* Of several defaults the newest wins, as in Kubernetes. */ -}}
{{- $wanted := list (sortAlpha $defaults | last | default "" | base) .Values.config.space.storage_class -}}
{{- if .Capabilities.APIVersions.Has "workspace.jupyter.org/v1alpha1" -}}
  {{- range include "spaces-canary.templateNamespaces" . | fromJsonArray -}}
    {{- range (lookup "workspace.jupyter.org/v1alpha1" "WorkspaceTemplate" . "").items -}}
      {{- $wanted = append $wanted (dig "spec" "primaryStorage" "defaultStorageClassName" "" .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $problem := "the cluster has no default StorageClass that can make a volume" -}}
{{- with .Values.persistence.storageClass -}}
  {{- $wanted = list . -}}
  {{- $problem = printf "the StorageClass %s is missing or cannot make a volume" . -}}
{{- end -}}

{{- $chosen := "" -}}
{{- range $wanted }}{{ if and (not $chosen) (has . $usable) }}{{ $chosen = . }}{{ end }}{{ end -}}
{{- if not $chosen -}}
  {{- $fix := ternary "Install the EBS CSI driver and a StorageClass for it" (print "Set persistence.storageClass to one of " (join ", " $usable)) (empty $usable) -}}
  {{- fail (printf "the journal and the demand log need a volume, and %s. %s, or give persistence.existingClaim. With persistence.enabled=false they are lost with each pod" $problem $fix) -}}
{{- end -}}
{{- $chosen -}}
{{- end }}

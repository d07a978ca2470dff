apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata: {name: networks.platform.example.com}
spec:
  group: platform.example.com
  scope: Namespaced
  names: {kind: Network, plural: networks}
  versions:
    - name: v1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                cidr: {type: string}
                destination: {type: string, default: 0.0.0.0/0}
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata: {name: network}
spec:
  compositeTypeRef: {apiVersion: platform.example.com/v1, kind: Network}
  mode: Pipeline
  pipeline:
    - step: render
      functionRef: {name: function-template}
      input:
        apiVersion: template.example.com/v1
        kind: Template
        template: |
          {{ $network := .observed.composite.resource }}
          apiVersion: ec2.composed.m.example.org/v1alpha1
          kind: VPC
          metadata: {annotations: {crossplane.io/composition-resource-name: vpc}}
          spec:
            forProvider: {cidrBlock: {{ $network.spec.cidr }} }
            writeConnectionSecretToRef: {name: {{ $network.metadata.name }}-vpc}
          ---
          apiVersion: ec2.composed.m.example.org/v1alpha1
          kind: InternetGateway
          metadata: {annotations: {crossplane.io/composition-resource-name: gateway}}
          spec:
            forProvider: {vpcIdSelector: {matchControllerRef: true}}
          ---
          apiVersion: ec2.composed.m.example.org/v1alpha1
          kind: RouteTable
          metadata: {annotations: {crossplane.io/composition-resource-name: routes}}
          spec:
            forProvider:
              vpcIdSelector: {matchControllerRef: true}
              route:
                - cidrBlock: {{ $network.spec.destination }}
                  gatewayIdSelector: {matchControllerRef: true}
          {{ with .observed.resources.vpc.connectionDetails }}
          ---
          apiVersion: v1
          kind: Secret
          metadata:
            name: {{ $network.metadata.name }}
            annotations: {crossplane.io/composition-resource-name: connection}
          data: {vpc: {{ .id }} }
          {{ end }}

// A composition function for tests. Its input holds a Go template of YAML documents, which it
// renders with the function's request as the data. Each document is one composed resource.
package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"text/template"

	fn "github.com/crossplane/crossplane/v2/proto/fn/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// The annotation that names a composed resource within its composite.
const nameAnnotation = "crossplane.io/composition-resource-name"

type function struct {
	fn.UnimplementedFunctionRunnerServiceServer
}

func (function) RunFunction(_ context.Context, request *fn.RunFunctionRequest) (*fn.RunFunctionResponse, error) {
	text, err := render(request)
	if err != nil {
		return nil, fmt.Errorf("cannot render the template: %w", err)
	}
	desired := map[string]*fn.Resource{}
	documents := yaml.NewYAMLToJSONDecoder(text)
	for {
		var object map[string]any
		if err := documents.Decode(&object); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("the template gives invalid YAML: %w", err)
		}
		if object == nil {
			continue
		}
		name, _, _ := unstructured.NestedString(object, "metadata", "annotations", nameAnnotation)
		if name == "" {
			return nil, fmt.Errorf("a %v lacks the annotation %s", object["kind"], nameAnnotation)
		}
		resource, err := structpb.NewStruct(object)
		if err != nil {
			return nil, err
		}
		observed := request.GetObserved().GetResources()[name]
		desired[name] = &fn.Resource{Resource: resource, Ready: readiness(observed)}
	}
	return &fn.RunFunctionResponse{
		Meta:    &fn.ResponseMeta{Tag: request.GetMeta().GetTag()},
		Desired: &fn.State{Composite: request.GetDesired().GetComposite(), Resources: desired},
	}, nil
}

func render(request *fn.RunFunctionRequest) (io.Reader, error) {
	encoded, err := protojson.Marshal(request)
	if err != nil {
		return nil, err
	}
	var data map[string]any
	if err := json.Unmarshal(encoded, &data); err != nil {
		return nil, err
	}
	parsed, err := template.New("input").Parse(request.GetInput().GetFields()["template"].GetStringValue())
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	return &text, parsed.Execute(&text, data)
}

// A resource is ready when its Ready condition holds. One without a spec, such as a Secret, is
// ready when it exists.
func readiness(observed *fn.Resource) fn.Ready {
	object := observed.GetResource().AsMap()
	if observed != nil && object["spec"] == nil {
		return fn.Ready_READY_TRUE
	}
	conditions, _, _ := unstructured.NestedSlice(object, "status", "conditions")
	for _, item := range conditions {
		if condition, ok := item.(map[string]any); ok && condition["type"] == "Ready" && condition["status"] == "True" {
			return fn.Ready_READY_TRUE
		}
	}
	return fn.Ready_READY_FALSE
}

func main() {
	address := flag.String("address", "127.0.0.1:9443", "where to listen")
	certificate := flag.String("certificate", "tls.crt", "the server's certificate")
	key := flag.String("key", "tls.key", "the certificate's key")
	flag.Parse()

	identity, err := tls.LoadX509KeyPair(*certificate, *key)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&identity)))
	fn.RegisterFunctionRunnerServiceServer(server, function{})
	log.Fatal(server.Serve(listener))
}

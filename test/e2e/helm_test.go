package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"envoy-rls/test/testbed"
)

type serviceMonitor struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta
	Spec     struct {
		Selector  metav1.LabelSelector
		Endpoints []struct{ Port, Interval string }
	}
}

// render decodes every object of the chart strictly, and returns their kinds and the Deployment.
func render(t *testing.T, values ...string) (manifest, kinds string, deployment *appsv1.Deployment) {
	chart, helm := filepath.Join(testbed.Root(), "deploy/helm/envoy-rls"), testbed.Program(t, "helm")
	output(t, helm, append([]string{"lint", "--strict", chart}, values...)...)
	manifest, deployment = output(t, helm, append([]string{"template", "envoy-rls", chart, "--namespace", "envoy-rls"}, values...)...), &appsv1.Deployment{}
	for document := range strings.SplitSeq(strings.TrimPrefix(manifest, "---"), "\n---") {
		var kind metav1.TypeMeta
		if err := yaml.Unmarshal([]byte(document), &kind); err != nil {
			t.Fatal(err)
		}
		object := map[string]any{
			"Deployment": deployment, "Service": &corev1.Service{}, "ConfigMap": &corev1.ConfigMap{}, "ServiceMonitor": &serviceMonitor{},
			"NetworkPolicy": &networkingv1.NetworkPolicy{}, "PodDisruptionBudget": &policyv1.PodDisruptionBudget{},
		}[kind.Kind]
		if err := yaml.UnmarshalStrict([]byte(document), object); err != nil || object == nil {
			t.Errorf("%s: %v", kind.Kind, err)
		}
		kinds += kind.Kind + " "
	}
	return manifest, kinds, deployment
}

func TestTheHelmChart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check := func(manifest string) string {
		return output(t, binary("envoy-rls"), "check", testbed.WriteFile(t, filepath.Join(dir, "manifest.yaml"), manifest))
	}
	manifest, kinds, deployment := render(t)
	testbed.Equal(t, "kinds", kinds, "NetworkPolicy PodDisruptionBudget ConfigMap Service Service Deployment ")
	testbed.Equal(t, "replicas", *deployment.Spec.Replicas, 2)
	testbed.Contains(t, manifest, "name: envoy-rls-headless\n", "clusterIP: None")
	testbed.Contains(t, check(manifest), "ok, domain default")

	fromWindows := testbed.WriteFile(t, filepath.Join(dir, "policy.yaml"), "\ufeff"+strings.ReplaceAll(testbed.Policy(t, "saas"), "\n", "\r\n"))
	manifest, kinds, deployment = render(t, "--set-file", "policy="+fromWindows, "--set", "serviceMonitor.enabled=true,serviceMonitor.labels.team=a,"+
		"secret.storeKey=password,redis.tlsSecret=r,redis.clientCertificate=true,grpc.tlsSecret=g,grpc.requireClientCertificate=true,"+
		"redis.url=rediss://"+testbed.FreeAddress(t))
	testbed.Contains(t, kinds, "ServiceMonitor")
	testbed.Contains(t, check(manifest), "ok, domain saas")

	// The container's own arguments and environment must start the service, with its mounts laid out in a folder.
	testbed.WriteFile(t, filepath.Join(dir, "etc/envoy-rls/policy.yaml"), hundredAnHour)
	cert, key := testbed.WriteCertificate(t, dir)
	for mount, files := range map[string]map[string]string{
		"envoy-rls": {"key-secret": key, "password": key}, "redis": {"tls.crt": cert, "tls.key": key, "ca.crt": cert}, "grpc": {"tls.crt": cert, "tls.key": key, "ca.crt": cert},
	} {
		for name, source := range files {
			testbed.WriteFile(t, filepath.Join(dir, "run/secrets", mount, name), testbed.ReadFile(t, source))
		}
	}
	container := deployment.Spec.Template.Spec.Containers[0]
	testbed.Equal(t, "mounts", len(container.VolumeMounts), 4)
	command := exec.Command(binary("envoy-rls"), container.Args...)
	command.Env = []string{"ENVOY_RLS_ENV=production"}
	for _, variable := range container.Env {
		command.Env = append(command.Env, strings.Replace(variable.Name+"="+variable.Value, "=/", "="+dir+"/", 1))
	}
	r := serveWith(t, command)
	for _, probe := range []*corev1.Probe{container.ReadinessProbe, container.LivenessProbe} {
		get(t, "http://"+r.http+probe.HTTPGet.Path)
	}
}

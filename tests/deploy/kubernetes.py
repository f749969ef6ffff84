"""A throwaway kube-apiserver on loopback. With no controllers or nodes, it runs nothing."""

import json
import secrets
import ssl
from contextlib import closing
from http.client import HTTPSConnection

from harness.certificates import Authority
from harness.etcd import Etcd
from harness.programs import server_program
from harness.throwaway import Throwaway


class ApiServer(Throwaway):
    def __enter__(self):
        self._etcd = Etcd().__enter__()
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._etcd.__exit__()

    def start(self):
        self._port, self._token = self._reserve_port(), secrets.token_hex(16)
        self._tls = Authority(self.folder / "tls").issue()
        (self.folder / "tokens").write_text(f"{self._token},admin,1,system:masters\n")
        url = f"https://127.0.0.1:{self._port}"
        cluster = {"server": url, "certificate-authority": str(self._tls.ca)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.config = self.folder / "config"
        self.config.write_text(json.dumps(config))
        flags = {
            "etcd-servers": self._etcd.url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": self._tls.cert,
            "tls-private-key-file": self._tls.key,
            "token-auth-file": "tokens",
            "service-cluster-ip-range": "10.0.0.0/24",
            "service-account-key-file": self._tls.cert,
            "service-account-signing-key-file": self._tls.key,
            "service-account-issuer": url,
        }
        program = server_program("kubernetes", "kube-apiserver")
        self._launch([program, *(f"--{name}={value}" for name, value in flags.items())], env={})

    def create_restricted_namespace(self, name):
        """One whose pods must meet the strictest of Kubernetes' security standards."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self._call("POST", "api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})

    def try_pod(self, namespace, template):
        pod = template | {"metadata": template["metadata"] | {"name": "trial"}}
        self._call("POST", f"api/v1/namespaces/{namespace}/pods?dryRun=All", pod)

    def list(self, api, namespace, kind):
        return self._call("GET", f"{api}/namespaces/{namespace}/{kind}")["items"]

    def secrets(self, namespace):
        """The data of each Secret but Helm's own."""
        found = self.list("api/v1", namespace, "secrets")
        return {it["metadata"]["name"]: it["data"] for it in found if "helm" not in it["type"]}

    def _call(self, method, path, body=None):
        status, answer = self._request(method, path, body)
        assert status < 300, answer
        return json.loads(answer)

    def _request(self, method, path, body=None):
        trust = ssl.create_default_context(cafile=self._tls.ca)
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        with closing(HTTPSConnection("127.0.0.1", self._port, context=trust)) as connection:
            connection.request(method, f"/{path}", body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read()

    def _is_ready(self):
        try:
            return self._request("GET", "readyz")[0] == 200
        except OSError:
            return False

"""A certificate authority of the tests' own, for TLS on loopback."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

SIGNS_CERTIFICATES = x509.KeyUsage(*[False] * 5, True, True, False, False)
EITHER_END = x509.ExtendedKeyUsage(
    [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
)


@dataclass(frozen=True)
class Certificate:
    """The PEM files of a certificate, its key, and the authority that signed it."""

    cert: Path
    key: Path
    ca: Path

    @property
    def env(self):
        """The settings of a `tdkserver` that shows it, and trusts others of its authority."""
        return {"TDK_TLS_CERT": self.cert, "TDK_TLS_KEY": self.key, "TDK_TLS_CA": self.ca}


class Authority:
    """Keeps its files in `folder`. Clients trust the file `ca`."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.ca = folder / "ca.crt"
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"authority {x509.random_serial_number():x}")
        self._sign(self.ca, self._name, self._key, x509.BasicConstraints(True, 0))

    def issue(self, name="server", hosts=("localhost", "127.0.0.1")):
        """A certificate for a server on `hosts`, or for a client whose common name is `name`.

        Issuing a name again renews it in the same files.
        """
        issued = Certificate(self.folder / f"{name}.crt", self.folder / f"{name}.key", self.ca)
        key = ec.generate_private_key(ec.SECP256R1())
        issued.key.touch(0o600)
        issued.key.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        hosts = x509.SubjectAlternativeName([_host(host) for host in hosts])
        self._sign(issued.cert, _name(name), key, x509.BasicConstraints(False, None), hosts)
        return issued

    def _sign(self, path, subject, key, constraints, *extensions):
        now, public = datetime.now(UTC), key.public_key()
        builder = (
            x509.CertificateBuilder()
            .issuer_name(self._name)
            .subject_name(subject)
            .public_key(public)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=2))
            .add_extension(constraints, critical=True)
        )
        for extension in [
            SIGNS_CERTIFICATES if constraints.ca else EITHER_END,
            x509.SubjectKeyIdentifier.from_public_key(public),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            *extensions,
        ]:
            builder = builder.add_extension(extension, critical=False)
        path.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM))


def _name(common_name):
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)

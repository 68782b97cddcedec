"""A certificate authority for one test run, made with the openssl command."""

import ssl
from pathlib import Path

from .support import run_tool

PASSWORD = "store-secret"


class Authority:
    """`issue("name")` leaves name.key, name.crt, name.pem (key and chain) and name.p12 in the folder."""

    def __init__(self, folder, name="root", parent=None):
        self.folder = Path(folder)
        self.certificate = self.folder / f"{name}.crt"
        self.key = self.folder / f"{name}.key"
        self._request(name, f"/CN={name}", parent, "basicConstraints=critical,CA:TRUE")

    def _openssl(self, *arguments):
        run_tool(["openssl", *arguments], cwd=self.folder)

    def _request(self, name, subject, issuer, *extensions):
        self._openssl(
            *["req", "-x509", "-config", "/dev/null", "-days", "2", "-nodes", "-utf8", "-subj", subject],
            *["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"],
            *["-keyout", f"{name}.key", "-out", f"{name}.crt"],
            *(["-CA", issuer.certificate, "-CAkey", issuer.key] if issuer else []),
            *(word for extension in extensions for word in ("-addext", extension)),
        )

    def issue(self, name, subject=None, names="DNS:localhost,IP:127.0.0.1"):
        self._request(name, subject or f"/CN={name}", self, f"subjectAltName={names}")
        parts = [self.folder / f"{name}.key", self.folder / f"{name}.crt", self.certificate]
        (self.folder / f"{name}.pem").write_text("".join(part.read_text() for part in parts))
        self.export(name, f"{name}.p12")

    def export(self, name, file, *options):
        source = ["-in", f"{name}.pem", "-name", name]
        self._openssl("pkcs12", "-export", *source, "-out", file, "-passout", f"pass:{PASSWORD}", *options)

    def client_context(self, name=None):
        """Trusts this authority alone, and shows the certificate `name`."""
        context = ssl.create_default_context(cafile=self.certificate)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if name:
            context.load_cert_chain(self.folder / f"{name}.pem")
        return context

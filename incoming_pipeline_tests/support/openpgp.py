"""OpenPGP keys that are made for a run of the tests, and files encrypted to them."""

import shutil
import subprocess
import tempfile
from pathlib import Path

PASSPHRASE = "correct-horse-battery"


class Keys:
    """`ours` decrypts, `acme` signs, and `stranger` is known to no feed."""

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="incoming-keys-"))
        (self.folder / "gpg-agent.conf").write_text("s2k-count 65536\n")
        for name in ("ours", "acme", "stranger"):
            self.make(name)
        return self

    def __exit__(self, *_):
        subprocess.run(["gpgconf", "--homedir", self.folder, "--kill", "gpg-agent"], check=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def command(self, *arguments):
        options = ["--batch", "--no-options", "--disable-dirmngr", "--trust-model=always"]
        secret = ["--pinentry-mode=loopback", f"--passphrase={PASSPHRASE}"]
        return ["gpg", f"--homedir={self.folder}", *options, *secret, *arguments]

    def gpg(self, *arguments, given=b""):
        command = self.command(*arguments)
        return subprocess.run(command, input=given, capture_output=True, check=True).stdout

    def make(self, name, *options, lasts="never"):
        self.gpg(*options, "--quick-gen-key", name, "future-default", "default", lasts)
        Path(self.secret(name)).write_bytes(self.gpg("--armor", "--export-secret-keys", name))
        Path(self.public(name)).write_bytes(self.gpg("--armor", "--export", name))

    def secret(self, name):
        return f"{self.folder}/{name}.secret.asc"

    def public(self, name):
        return f"{self.folder}/{name}.asc"

    def decrypt(self, **settings):
        """The feed's setting."""
        keys = {"key": self.secret("ours"), "signed_by": self.public("acme")}
        return {**keys, "passphrase": PASSPHRASE, **settings}

    def encrypt(self, content, *options, to="ours", by="acme"):
        signing = ["--sign", f"--local-user={by}"] if by else []
        given = content.encode() if isinstance(content, str) else content
        return self.gpg("--encrypt", f"--recipient={to}", *signing, *options, given=given)

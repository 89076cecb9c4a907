"""OpenPGP, by GnuPG. It writes plain text before it knows that the file is sound, so only the
status lines at its end are trusted."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from incoming_pipeline.config.fetch import Decrypt
from incoming_pipeline.model.errors import FileFault, KeysUnusable
from incoming_pipeline.readers import limits, unpack
from incoming_pipeline.readers.content import Content, chunks_of
from incoming_pipeline.readers.keyring import (
    Keyring,
    Status,
    is_about_passphrase,
    keyring_for,
    parse_status,
)
from incoming_pipeline.readers.request import Request

_AGAIN = "Ask for it again"
_DAMAGE = {"DECRYPTION_FAILED", "BADMDC", "BADARMOR", "NODATA", "UNEXPECTED"}
_SIGNATURE_FAULTS = {
    "BADSIG": f"does not fit its bytes, so the file was altered. {_AGAIN}",
    "REVKEYSIG": "is by a key that has been revoked. Ask the sender for their new key",
    "EXPKEYSIG": "is by a key that has expired. Put the sender's renewed key in decrypt.signed_by",
    "EXPSIG": f"has expired. {_AGAIN}",
}


def unwrap(request: Request) -> Iterator[Content]:
    content = request.content
    if request.decrypt:
        yield content.holding(_decrypted(content, keyring_for(request.decrypt)))
    else:
        # .asc also stands for plain ASCII. Encrypted bytes are refused for what they are.
        yield content.holding(content.chunks)


def decrypted(path: Path, settings: Decrypt) -> Iterator[bytes]:
    """A delivered file's plain bytes. They may be trusted only once the last has been given."""
    with path.open("rb") as file:
        size, plain_size = unpack.size_of(file), 0
        for chunk in _decrypted(Content.of(file, path.name), keyring_for(settings)):
            plain_size += len(chunk)
            limits.check_growth(size, plain_size)
            yield chunk


def _decrypted(content: Content, keyring: Keyring) -> Iterator[bytes]:
    arguments = ["--decrypt", *([] if keyring.signers else ["--skip-verify"])]
    with content.seekable() as file, tempfile.TemporaryFile() as report:
        # gpg shares the descriptor's offset, which is what tells the progress.
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        with keyring.start(arguments, report.fileno(), file.fileno()) as gpg:
            assert gpg.stdout
            try:
                yield from chunks_of(gpg.stdout)
            except BaseException:
                gpg.kill()
                raise
        report.seek(0)
        status = parse_status(report.read())
    if gpg.returncode < 0:
        raise KeysUnusable(f"gpg was ended by signal {-gpg.returncode}")
    _check_decryption(status)
    if keyring.signers:
        _check_signature(status, keyring.signers)
    # A second signature, by a key that we do not have, is the one error that does no harm.
    if gpg.returncode and not _words(status, "ERRSIG"):
        raise _damaged()


def _words(status: Status, keyword: str) -> list[list[str]]:
    return [line[1:] for line in status if line[0] == keyword]


def _check_decryption(status: Status) -> None:
    keywords = [line[0] for line in status]
    recipients = {words[0] for words in _words(status, "ENC_TO")}
    if not recipients and "BEGIN_DECRYPTION" not in keywords:
        raise FileFault(
            "the file is not encrypted, or is damaged at its start, and the feed has decrypt. "
            "Ask for it encrypted to your key"
        )
    if "DECRYPTION_INFO" not in keywords:
        if recipients and recipients <= {words[0] for words in _words(status, "NO_SECKEY")}:
            raise FileFault(
                f"the file is encrypted to the key {', '.join(sorted(recipients))}, which is not "
                "in decrypt.key. Add it there, or send your public key to the sender"
            )
        if recipients and any(map(is_about_passphrase, status)):
            raise KeysUnusable("the passphrase of its key is wrong. Set decrypt.passphrase")
    if any(words[0] == "nomdc_with_legacy_cipher" for words in _words(status, "ERROR")):
        raise FileFault("the file has no integrity protection. Ask for it encrypted with AES")
    # Text before or after the encrypted part could have been added by anyone.
    order = ["BEGIN_DECRYPTION", "PLAINTEXT", "DECRYPTION_OKAY", "END_DECRYPTION"]
    doubled = any(words[0] == "proc_pkt.plaintext" for words in _words(status, "ERROR"))
    if [word for word in keywords if word in order] != order or _DAMAGE & {*keywords} or doubled:
        raise _damaged()


def _check_signature(status: Status, signers: set[str]) -> None:
    good = {words[0] for words in _words(status, "GOODSIG")}
    # A signature names the key that made it first, and that key's primary key last.
    valid = [words for words in _words(status, "VALIDSIG") if words[-1] in signers]
    if any(key in words[0] for words in valid for key in good) and not _words(status, "BADSIG"):
        return
    for keyword, fault in _SIGNATURE_FAULTS.items():
        if _words(status, keyword):
            raise FileFault(f"the file's signature {fault}")
    if others := good | {words[0] for words in _words(status, "ERRSIG")}:
        raise FileFault(
            f"the file is signed by the key {', '.join(sorted(others))}, which is not in "
            "decrypt.signed_by. Ask the sender whether it is theirs, and only then add it there"
        )
    raise FileFault("the file is not signed, and the feed has decrypt.signed_by. Ask for it signed")


def _damaged() -> FileFault:
    return FileFault(f"the encrypted file is damaged or cut short. {_AGAIN}")

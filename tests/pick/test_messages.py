"""What a backport's commits keep, and what they gain."""

import subprocess

import pytest

from tests.pick.maintainer import lines, resolve

SIGN_OFF = b"Signed-off-by: Maintainer <maintainer@example.invalid>\n"


def trailer(sha):
    return f"(cherry picked from commit {sha})\n".encode()


def raw_commit(me, message, headers=b"", author=b"A <a@example.invalid>"):
    """A commit as another tool or an old git may have written it."""
    made = me.change(3, "three")
    tree, parent = me.git("rev-parse", f"{made}^{{tree}}", f"{made}^").encode().split()
    who = author + b" 1500000000 +0800"
    head = b"tree %s\nparent %s\nauthor %s\ncommitter %s\n" % (tree, parent, who, who)
    content = head + headers + b"\n" + message
    return me.git("hash-object", "-t", "commit", "-w", "--stdin", "--literally", input=content)


def test_messages_gain_their_trailer_where_git_would_put_it(me):
    messages = [
        "Only a subject\n",
        "fix: a subject that looks like a trailer\n",
        "#2501 Fix it\n\n# Why\nBecause.\n\n#123 is related\n",
        "Fix\n\nBody.\n\nSigned-off-by: A <a@example.invalid>\nReviewed-by: B\n",
        "Fix\n\nFixes: a long trailer\n  that goes on\n",
        "Fix\n\nReviewed-by: B\n#12 asked for it\nAcked-by: C\n",
        "Fix\n\nSigned-off-by: A <a@example.invalid>\n[trimmed by B]\n",
        "Fix\n\nNote: this is prose\nand goes on.\n",
        "Fix\n\n    indented code\n",
        "Fix\n\nA table\n---\nbelow a rule\n",
        "修复算子 `$(x)`\n\nCo-authored-by: 李 <li@example.invalid>\n",
    ]
    for number, message in enumerate(messages):
        me.commit(message, {f"file{number}.txt": "new\n"})
    ours = me.log(me.pick("2.x..master", "--signoff").target["head"], "%H")
    me.git("switch", "-q", "--detach", "2.x")
    me.git("cherry-pick", "-x", "--signoff", "--cleanup=verbatim", "2.x..master")
    assert list(map(me.message, ours)) == list(map(me.message, me.log("HEAD", "%H")))


def test_the_author_and_date_stay_even_through_a_conflict(me):
    me.change(10, "theirs", on="2.x")
    sha = me.change(10, "ours", message="Fix\n\n# not a comment\n\nAcked-by: B\n")
    resolve(me.pause(sha) / "notes.txt")
    head = me.resume().target["head"]
    assert me.message(head) == me.message(sha) + trailer(sha)
    assert me.log(head, "%an %ae %ai") == me.log(sha, "%an %ae %ai")
    assert me.log(head, "%cn") == ["Maintainer"]


@pytest.mark.parametrize(
    ("encoding", "word"), [("ISO-8859-1", "café"), ("GBK", "修复"), (None, "café")]
)
def test_a_message_in_another_encoding_reads_the_same(me, encoding, word):
    raw = word.encode(encoding or "latin-1")
    header = f"encoding {encoding}\n".encode() if encoding else b""
    sha = raw_commit(me, raw + b"\n", header, raw + b" <a@example.invalid>")
    head = me.pick(sha).target["head"]
    assert me.log(head, "%s by %an") == [f"{word} by {word}"]
    me.change(20, "twenty", on="2.x")
    assert me.pick(sha).target["head"] != head, "a rerun knows the commit for its own"


def test_a_message_that_cannot_be_recoded_keeps_its_bytes(me):
    sha = raw_commit(me, b"\xa4\xa1 fix\n", b"encoding EUC-TW\n")
    head = me.pick(sha).target["head"]
    assert me.message(head) == b"\xa4\xa1 fix\n\n" + trailer(sha)
    assert "\nencoding EUC-TW\n" in me.git("cat-file", "commit", head)


@pytest.mark.parametrize(
    ("message", "kept"),
    [(b"", b""), (b"No newline", b"No newline\n\n"), (b"A\r\n\r\nB\r\n", b"A\r\n\r\nB\n\n")],
)
def test_odd_messages_and_authors_are_kept(me, message, kept):
    sha = raw_commit(me, message, author=b"<nameless@example.invalid>")
    assert me.message(me.pick(sha).target["head"]) == kept + trailer(sha)


def test_squash_makes_one_commit_that_credits_every_source(me):
    one = me.change(3, "three", message="First\n\nWhy.\n\nReviewed-by: B\n")
    me.write({"other.txt": lines(n3="too")})
    me.git("commit", "-qam", "Second\n\nReviewed-by: B", "--author=Other <o@example.invalid>")
    two = me.git("rev-parse", "HEAD")
    target = me.pick(one, two, "--squash").target
    assert me.log(target["head"], "%an") == ["Author"]
    assert target["tree"] == me.git("rev-parse", "master^{tree}")
    assert {commit["commit"] for commit in target["commits"]} == {target["head"]}
    assert me.message(target["head"]) == (
        b"First (and 1 more)\n\n* First\n\nWhy.\n\n* Second\n\n"
        b"Reviewed-by: B\nCo-authored-by: Other <o@example.invalid>\n" + trailer(one) + trailer(two)
    )


def test_the_config_can_ask_for_a_sign_off(me):
    sha = me.change(3, "three")
    me.write({".backport.toml": '[branch."2.x"]\nsignoff = true\n'})
    assert me.message(me.pick(sha).target["head"]).endswith(trailer(sha) + SIGN_OFF)


def test_commits_are_signed_when_git_is_set_to(me, tmp_path):
    sha = me.change(3, "three")
    unsigned = me.pick(sha).target["head"]
    key, signers = tmp_path / "key", tmp_path / "signers"
    me.git("config", "commit.gpgSign", "yes")
    me.git("config", "gpg.format", "ssh")
    me.git("config", "user.signingKey", key)
    me.git("config", "gpg.ssh.allowedSignersFile", signers)
    run = me.pick(sha)
    assert run.code == 4 and "could not sign" in run.target["error"]
    assert list(me.pushed().values()) == [unsigned]

    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text("maintainer@example.invalid " + key.with_suffix(".pub").read_text())
    signed = me.pick(sha).target["head"]
    assert me.log(signed, "%G?") == ["G"]
    me.git("config", "commit.gpgSign", "no")
    assert me.pick(sha).target["head"] == signed, "a rerun without a key keeps the signature"


def test_without_an_identity_the_error_says_what_to_set(me, home):
    sha = me.change(3, "three")
    (home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    run = me.pick(sha, env={"EMAIL": ""})
    assert run.code == 4 and "user.email" in run.target["error"]

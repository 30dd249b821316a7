#!/usr/bin/env bash
# run.sh VERSION installs flowd in the three ways of docs/install.md, and runs the
# quickstart from each: the package and the archive that `make dist` left in
# dist/, and `go install` from a git repository with the checkout's files.
#
# It needs Debian and root, but changes nothing outside Go's build cache. It runs
# with a network and processes of its own, and with overlays on what it installs to.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
version=$1
module=github.com/flowd/flowd
arch=$(dpkg --print-architecture)
deb=$checkout/dist/flowd_${version#v}_$arch.deb

if [ -z "${work:-}" ] || [ $$ != 1 ]; then
  [ -f "$deb" ] || { echo "there is no $deb; first run: make dist PLATFORMS=linux/$arch"; exit 1; }
  (cd "$checkout" && go mod graph >/dev/null) # Fetches the go.mod files that go install reads.
  work=$(mktemp -d)
  trap 'rmdir "$work"' EXIT
  work=$work unshare --mount --net --pid --fork --kill-child --mount-proc "$checkout/tests/install/run.sh" "$version"
  exit
fi

mount -t tmpfs -o mode=755 none "$work"
mount -t tmpfs none /run # Hides any systemd of the machine from the package's scripts.
for dir in /etc /usr /var "$(go env GOMODCACHE)"; do
  layer=$(mktemp -d -p "$work")
  mkdir "$layer/upper" "$layer/work"
  mount -t overlay -o "lowerdir=$dir,upperdir=$layer/upper,workdir=$layer/work" overlay "$dir"
done
ip link set lo up
cd "$work"
export GORACE=atexit_sleep_ms=0
touch log
trap '[ $? = 0 ] || { echo "the log of the last daemon:"; cat "$work/log"; }' EXIT

step() { printf -- '-- %s (at %d s)\n' "$1" "$SECONDS"; }
fail() { echo "FAILED: $*" >&2; exit 1; }
same() { [ "$1" = "$2" ] || fail "got \"$1\", not \"$2\""; }
has() { [[ $1 = *"$2"* ]] || fail "\"$2\" is missing from: $1"; }

# programs BIN VERSION checks the version of flowd, and that the connectors beside it answer.
programs() {
  has "$("$1/flowd" version)" "flowd $2 (go"
  for name in kafka amqp mqtt postgres; do
    echo "plugin \"$name\" {}" >connector.hcl
    has "$("$1/flowd" describe --flows connector.hcl handlers 2>/dev/null)" "$name."
  done
}

# start COMMAND... starts a daemon, and returns once it is ready.
start() {
  "$@" >"$work/out" 2>"$work/log" &
  daemon=$!
  for _ in $(seq 900); do
    curl -fs -o /dev/null http://127.0.0.1:7070/readyz && return
    kill -0 $daemon || break
    sleep 0.1
  done
  fail "$* did not get ready"
}

stop() {
  kill $daemon
  wait $daemon || fail "flowd stopped with $?"
}

# order sends what `flowd init` suggests, and expects it masked and priced.
order() {
  eval "$(grep '^  curl' "$work/advice") -fsS"
  for _ in $(seq 900); do [ -s "$work/out" ] || sleep 0.1; done
  same "$(cat "$work/out")" '{"id":1,"total":10.50,"customer":{"email":"***"},"with_tax":12.495}'
}

# quickstart FLOWD follows the README, in a new folder.
quickstart() {
  cd "$(mktemp -d -p "$work")"
  "$1" init quickstart >"$work/advice"
  "$1" test quickstart
  start "$1" run quickstart
  order
  stop
}

step "the checksums"
(cd "$checkout/dist" && sha256sum --check --strict SHA256SUMS && same "$(cut -c67- SHA256SUMS)" "$(printf '%s\n' flowd_*)")

step "the archive"
tar -xzf "$checkout/dist/flowd_${version#v}_linux_$arch.tar.gz"
unpacked=$work/flowd_${version#v}_linux_$arch
programs "$unpacked/bin" "$version"
quickstart "$unpacked/bin/flowd"
has "$(cat "$unpacked/THIRD-PARTY-LICENSES")" "Mozilla Public License"
rm -r "$unpacked"

step "go install"
export GIT_CONFIG_GLOBAL=$work/gitconfig GIT_ALLOW_PROTOCOL=file GOPRIVATE=$module GOPROXY=off GOSUMDB=off
git config --global user.name test
git config --global user.email test@example.com
git config --global "url.file://$work/source.insteadOf" "https://$module"
git init -q -b main "$work/source"
git -C "$checkout" --git-dir="$work/source/.git" --work-tree=. add -A
git -C "$work/source" commit -q -m "The checkout's files"
git -C "$work/source" reset -q --hard
GOBIN=$work/gobin go install -ldflags=-w "$module/cmd/...@latest"
described() { (cd "$work/source" && packaging/version.sh); }
programs "$work/gobin" "$(described)"
quickstart "$work/gobin/flowd"

step "a plugin on the SDK that go install fetched"
"$work/gobin/flowd" plugin new shout >/dev/null
(cd shout && go build -ldflags=-w -o flowd-plugin-shout . && "$work/gobin/flowd" validate .)
rm -r "$work/gobin"

step "the versions of tagged commits"
git -C "$work/source" tag v1.2.3
same "$(described)" v1.2.3
git -C "$work/source" commit -q --allow-empty -m "One more"
echo >>"$work/source/README.md"
same "$(described)" "v1.2.3-1-g$(git -C "$work/source" rev-parse --short HEAD)+dirty"

step "the package"
rm -f /etc/dpkg/dpkg.cfg.d/* # Slim images leave out /usr/share/doc.
dpkg --no-triggers --install "$deb"
same "$(dpkg --verify flowd)" ""
programs /usr/bin "$version"
quickstart flowd
flowd validate /usr/share/doc/flowd/examples/flows/kafka
has "$(bash -c '. /usr/share/bash-completion/completions/flowd && complete -p flowd')" __start_flowd
has "$(cat /usr/share/zsh/vendor-completions/_flowd)" "#compdef flowd"
has "$(cat /usr/share/fish/vendor_completions.d/flowd.fish)" "complete -c flowd"
same "$(stat -c '%a %U' /etc/default/flowd /var/lib/flowd | xargs)" "600 root 700 flowd"

step "the unit's commands, as its user"
unit=/lib/systemd/system/flowd.service
same "$(systemd-analyze verify $unit 2>&1 | grep flowd || true)" ""
setting() { sed -n "s/^$1=//p" $unit; }
service=(setpriv --reuid "$(setting User)" --regid flowd --clear-groups --no-new-privs env -u TMPDIR -C "$(setting WorkingDirectory)" sh -c)
start "${service[@]}" "exec $(setting ExecStart)"
"${service[@]}" "$(setting ExecStartPost)"
cp quickstart/flow.hcl /etc/flowd
echo 'queue "kept" {}' >>/etc/flowd/flowd.hcl
"${service[@]}" "$(setting ExecReload)"
order
flowd send queue.kept "through an upgrade"
stop

step "an upgrade, and a purge"
dpkg --no-triggers --install "$deb"
start "${service[@]}" "exec $(setting ExecStart)"
same "$(flowd browse queue.kept --json | grep -c "through an upgrade")" 1
stop
has "$(dpkg --no-triggers --purge flowd 2>&1)" "/var/lib/flowd is kept"
same "$(find /usr/bin /lib/systemd/system /etc/default -name 'flowd*')" ""
[ -f /var/lib/flowd/data/format ] || fail "the purge took the data folder"

step "passed"
